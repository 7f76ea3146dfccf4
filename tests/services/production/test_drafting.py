import asyncio
import base64
import json
import os
import random
import re
import sys
from contextlib import suppress
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st
from mcp import Client, StdioServerParameters

import spanjury
from spanjury.masking import mask
from spanjury.mocks import MockedError, Mocks, NoMock
from spanjury_evaluator import evaluate
from spanjury_evaluator.assistant import MOST_CHARACTERS
from spanjury_evaluator.datasets.files import load_cases
from spanjury_evaluator.datasets.mock_files import parse_spec
from spanjury_evaluator.domain.case import Case
from spanjury_evaluator.domain.settings.file import Settings
from spanjury_evaluator.domain.trace import ToolCall
from spanjury_evaluator.services.drafts import Drafts
from spanjury_evaluator.services.editing import case_as_yaml, case_from_yaml
from spanjury_evaluator.services.production.drafting import draft_cases, recorded_mocks
from tests.services.production.traffic import sample, send, turn

KEY = "sk-" + "a1" * 12


@given(st.lists(st.tuples(st.sampled_from("ab"), st.integers(0, 2), st.none() | st.integers(0, 2))))
def test_recorded_mocks_give_each_call_what_it_got(history):
    calls = [
        ToolCall(name=tool, arguments={"n": n}, ok=False, error="x")
        if got is None
        else ToolCall(name=tool, arguments={"n": n}, ok=got > 0, result=json.dumps(got))
        for tool, n, got in history
    ]
    mocks = Mocks(parse_spec(recorded_mocks(calls)))
    for tool, n, got in history:
        if got is None:
            with pytest.raises(MockedError):
                mocks.answer(tool, {"n": n})
        else:
            assert mocks.answer(tool, {"n": n}) == got
    with pytest.raises(NoMock):
        mocks.answer("a", {"n": 9})


def test_like_failures_become_one_draft(store):
    send(
        store,
        *(turn(f"order{n}", f"Where is order A{n}?", error=True, tool={"id": n}) for n in range(3)),
        turn("warranty1", "保修期是多久？", found=False),
        turn("warranty2", "请问保修期是多久", found=False),
        turn("returns", "How do I return it?", found=False),
    )
    names = ["order0", "order1", "order2", "warranty1", "warranty2", "returns", "absent"]
    drafted = draft_cases(store, names, Settings())
    groups = [(group.fault.split(":")[0], len(group.sessions)) for group in drafted.groups]
    assert groups == [("tool", 3), ("retrieval", 2), ("retrieval", 1)]
    assert drafted.left_out == {"absent": "no such session is stored"}
    rule = {"arguments": {"id": 0}, "exact": True, "error": "timed out"}
    assert drafted.drafts[0].case.mocks["look_up"][0] == rule
    assert draft_cases(store, names, Settings()).drafts == []


def test_a_draft_has_the_turns_but_not_the_answer_or_a_credential(store):
    send(store, turn("s", f"Use {KEY}", ago=9, tool={"password": "hunter22"}), turn("s", "Well?"))
    [draft] = draft_cases(
        store, ["s"], Settings(), expectations={"expected_contains": ["x"]}
    ).drafts
    assert draft.case.messages == [mask(f"Use {KEY}"), "Well?"]
    assert [said.expected_contains for said in draft.case.conversation_chain] == [(), ("x",)]
    assert "Here you are." in draft.note
    assert "Here you are." not in draft.case.model_dump_json()
    assert "hunter22" not in draft.model_dump_json()
    answer = Mocks(parse_spec(draft.case.mocks)).answer("look_up", {"password": "another1"})
    assert answer == {"state": "sent"}


def _shop(mend):
    """An agent that passes the order's id through `mend`, and answers with what it finds."""

    @spanjury.tool
    def look_up(id):
        raise AssertionError("the real tool ran")

    def answer(text):
        with suppress(MockedError):
            return json.dumps(look_up(mend(text.split()[-1])))
        return "Sorry."

    return answer


@pytest.mark.parametrize(
    ("wrong", "error", "expectations"),
    [
        ("A1001", False, {}),  # another order's id, which the tool knows
        ("A-1002", True, {}),
        ("order:A1002", True, {"expected_contains": ["shipped"]}),
    ],
)
def test_the_mended_agent_passes_the_case_and_the_faulty_one_fails(
    store, tmp_path, wrong, error, expectations
):
    send(store, turn("s", "Where is A1002", tool={"id": wrong}, error=error))
    [draft] = draft_cases(store, ["s"], Settings(), expectations=expectations).drafts
    Drafts(store).approve([draft.id], dataset := tmp_path / "regressions.yaml")
    runs = [evaluate(_shop(mend), dataset) for mend in (lambda id: id, lambda id: wrong)]
    assert [run.cases[0].status for run in runs] == ["pass", "fail"]


def test_an_image_reaches_the_case_as_a_file(store, tmp_path):
    image = random.Random(1).randbytes(60_000)
    content = base64.b64encode(image).decode()
    part = {"type": "blob", "modality": "image", "mime_type": "image/png", "content": content}
    said = [{"role": "user", "parts": [{"type": "text", "content": "What is this?"}, part]}]
    send(store, turn("s", root={"gen_ai.input.messages": json.dumps(said)}))
    [draft] = draft_cases(store, ["s"], Settings()).drafts
    shown = case_as_yaml(draft.case)
    assert len(shown) < 1000
    Drafts(store).edit(draft.id, case_from_yaml(shown + "expectedContains: bike"))
    Drafts(store).approve([draft.id], tmp_path / "cases/regressions.jsonl")
    [case] = load_cases([tmp_path / "cases"])
    assert re.fullmatch(r"attachments/\w+\.png", case.attachments[0])
    assert Path(case.user_turns[0].attachments[0]).read_bytes() == image


def test_an_assistant_reads_through_mcp(store, tmp_path):
    send(store, turn("s", f"{KEY} " + "long " * 50_000, error=True))
    sample(store)
    case = Case(id="c", user_input="Hi", expected_contains=("bye",))
    (dataset := tmp_path / "cases.json").write_text(f"[{case.model_dump_json()}]")
    evaluate(agent=lambda text: "Hello", dataset=dataset)

    async def talk():
        arguments = ["-m", "spanjury_cli", "mcp"]
        server = StdioServerParameters(command=sys.executable, args=arguments, env=dict(os.environ))
        async with Client(server) as client:

            async def call(tool, fails=False, **arguments):
                reply = await client.call_tool(tool, arguments)
                text = reply.content[0].text
                assert reply.is_error == fails, text
                assert len(text) <= MOST_CHARACTERS
                assert KEY not in text
                return text if fails else json.loads(text)

            assert all(t.annotations.read_only_hint for t in (await client.list_tools()).tools)
            assert (await call("list_runs"))["runs"][0]["failed"] == 1
            assert (await call("get_run"))["summary"]["total"] == 1
            assert (await call("list_failures"))["failures"][0]["id"] == "c"
            assert (await call("get_trace", session_id="s"))["result"]["cause"]["module"] == "tool"
            assert (await call("production_status"))["errors"] == 1
            assert (await call("list_sessions", module="tool"))["sessions"][0]["id"] == "s"
            assert "spans" in [view["view"] for view in await call("sql_schema")]
            query = "SELECT SpanAttributes FROM spans WHERE SessionId = 's'"
            assert len(await call("sql", query=query)) == 1
            await call("sql", fails=True, query="TRUNCATE TABLE otel_traces")
            assert "no session" in await call("get_trace", fails=True, session_id="absent")

    asyncio.run(talk())
