import json
import re
import threading
from contextlib import nullcontext
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

import pytest

from spanjury_collector.errors import UserError
from spanjury_evaluator.datasets.files import load_cases
from spanjury_evaluator.datasets.mock_files import parse_spec
from spanjury_evaluator.domain.settings.file import Settings
from spanjury_evaluator.services.drafts import Drafts
from spanjury_evaluator.services.generation.kinds import CATEGORIES, TYPES, dataset_type
from spanjury_evaluator.services.generation.sources import (
    PASSAGE_CHARACTERS,
    Passage,
    read_passages,
)
from spanjury_evaluator.services.generation.tasks import generate_cases, generate_variants
from spanjury_evaluator.services.generation.written import Rejected, WrittenCase, checked_case
from tests.llm.building import data_of

RETURNS = "Items can be returned within **30 days** of delivery."
DOCUMENT = f"# Returns\n\n{RETURNS} {'More words. ' * 20}\n\n# 保修\n\n电器的保修期为两年。\n"
PAGE = """<html><head><title>Shop</title><script>track()</script></head><body><nav>Home</nav>
<h2>Ship<b>ping</b></h2><p>Parcels take
  <em>three</em> days.<!-- draft --></p><table><tr><td>快递</td><td>8 元</td></tr></table>"""
PASSAGE = Passage("faq.md:1", f"{RETURNS} Use get_order to look one up.")
CALL = {"name": "get_order", "arguments": '{"id": "A1"}', "result": '{"state": "sent"}'}


def written(**fields):
    usual = {
        "messages": ["How long do I have to return it?"],
        "reference": "30 days, with a refund.",
        "quotes": ["Items can be returned within 30 days of delivery."],
    }
    return WrittenCase(**usual | fields)


def wanted(request):
    return int(re.search(r"Number of \w+: (\d+)", request.text)[1])


def test_passages_know_their_line_and_heading(tmp_path):
    (tmp_path / "faq.md").write_bytes(DOCUMENT.replace("\n", "\r\n").encode("utf-8-sig"))
    (tmp_path / "logo.png").write_bytes(b"\x89PNG\0")
    places = [Path(passage.place).name for passage in read_passages([str(tmp_path)])]
    assert places == ["faq.md:1 (Returns)", "faq.md:5 (保修)"]


def test_a_long_line_is_cut_between_sentences_and_loses_nothing(tmp_path):
    text = "".join(f"第{number}条规定在这里。" for number in range(900))
    (tmp_path / "rules.txt").write_text(text, encoding="gb18030")
    texts = [passage.text for passage in read_passages([str(tmp_path / "rules.txt")])]
    assert all(len(each) <= PASSAGE_CHARACTERS and each.endswith("。") for each in texts)
    assert "".join(texts).replace("\n", "") == text


def test_a_page_is_read_from_its_url(tmp_path, monkeypatch, free_port):
    monkeypatch.setenv("http_proxy", f"http://127.0.0.1:{free_port()}")  # not for this machine
    monkeypatch.setenv("no_proxy", "")
    (tmp_path / "运费.html").write_text(PAGE)
    (tmp_path / "terms.pdf").write_bytes(b"%PDF")
    handler = partial(SimpleHTTPRequestHandler, directory=tmp_path)
    with ThreadingHTTPServer(("127.0.0.1", 0), handler) as site:
        threading.Thread(target=site.serve_forever, args=(0.01,), daemon=True).start()
        url = f"http://127.0.0.1:{site.server_port}"
        [passage] = read_passages([f"{url}/运费.html"])
        for name, message in [("none", "HTTP 404"), ("terms.pdf", "application/pdf")]:
            with pytest.raises(UserError, match=message):
                read_passages([f"{url}/{name}"])
        site.shutdown()
    assert passage.text == "# Shipping\nParcels take three days.\n快递 | 8 元 |"
    assert passage.place == f"{url}/运费.html (Shipping)"


@pytest.mark.parametrize("kind", [*TYPES, *CATEGORIES], ids=lambda kind: kind.name)
def test_every_kind_gives_a_valid_case(kind):
    messages = [f"Message {number}" for number in range(kind.turns.start)]
    case = checked_case(written(messages=messages, tool_calls=[CALL]), kind, PASSAGE, document=True)
    assert (case.type, case.messages, case.source) == (kind.type, messages, "faq.md:1")
    assert case.category == (kind.category and kind.name)


def test_only_keywords_from_the_source_that_the_question_lacks_are_kept():
    asked = written(messages=["Is it 30?"], keywords=["30 days", "30", "refund", "delivery", ""])
    case = checked_case(asked, dataset_type("knowledge_qa"), PASSAGE, document=True)
    assert case.expected_contains == ("30 days",)


def test_a_tool_case_is_mocked():
    case = checked_case(
        written(tool_calls=[CALL]), dataset_type("工具调用"), PASSAGE, document=True
    )
    assert case.mocked
    assert case.expected_tool_calls[0].arguments == {"id": "A1"}
    rule = {"arguments": {"id": "A1"}, "response": {"state": "sent"}}
    assert parse_spec(case.mocks) == {"get_order": [rule]}


@pytest.mark.parametrize(
    ("kind", "fields"),
    [
        ("KNOWLEDGE_QA", {"quotes": ["Items can be returned within 60 days of delivery."]}),
        ("KNOWLEDGE_QA", {"quotes": ["Items can be returned within 3"]}),
        ("KNOWLEDGE_QA", {"quotes": ["**"]}),
        ("KNOWLEDGE_QA", {"quotes": []}),
        ("MULTI_TURN", {}),
        ("TOOL_CALL", {"tool_calls": [CALL | {"name": "fetch_order"}]}),
        ("TOOL_CALL", {"tool_calls": [CALL | {"arguments": "id=A1"}]}),
    ],
)
def test_what_the_source_does_not_bear_out_is_rejected(kind, fields):
    with pytest.raises(Rejected):
        checked_case(written(**fields), dataset_type(kind), PASSAGE, document=True)


@pytest.mark.parametrize(
    ("message", "reference", "is_kept"),
    [
        ("Items can be returned within 30 days of delivery.", "30 days.", False),
        (
            "You can return items within 30 days.",
            "You can return your items within 30 days.",
            False,
        ),
        ("Can I return it in 30 days?", "30 days", False),
        ("商品可以在签收后30天内退货。", "商品可在签收后30天内退货", False),
        ("How many days do I have to return items?", "You have 30 days to return items.", True),
        ("Can items be returned within 30 days of delivery?", "Yes.", True),
        ("return window", "Items can be returned within 30 days.", True),
        ("商品签收后几天内可以退货", "商品签收后30天内可以退货", True),
    ],
)
def test_a_question_may_not_be_its_own_answer(message, reference, is_kept):
    case = written(messages=[message], reference=reference)
    with nullcontext() if is_kept else pytest.raises(Rejected, match="own answer"):
        checked_case(case, dataset_type("KNOWLEDGE_QA"), PASSAGE, document=True)


def test_goals_and_personas_become_simulated_users_that_know_their_ids(model, store):
    user = {"persona": "Curt", "reference": "It is sent.", "tool_calls": [CALL]}
    goals = ["Find your order A1.", "Find your order."]
    model.script = lambda _: {"cases": [user | {"goal": goal} for goal in goals]}
    done = generate_cases(Settings(), scenario="A shop with get_order", users=True, count=2)
    [case] = [draft.case for draft in done.drafts]
    assert (case.user.goal, case.user.persona, case.mocked) == (goals[0], "Curt", True)
    assert "their user does not know" in next(iter(done.dropped))


def test_cases_become_drafts_and_reach_the_dataset_only_by_review(model, store, cli):
    def script(request):
        data = data_of(request)
        fact = RETURNS if data["heading"] == "Returns" else "电器的保修期为两年"
        done = 1 + max((int(text[-2]) for text in data.get("already_written", ())), default=-1)
        cases = [
            written(messages=[f"{data['heading']} {n}?"], quotes=[fact if n else "Made up."])
            for n in range(done, done + wanted(request))
        ]
        return {"cases": [case.model_dump() for case in cases]}

    model.script = script
    Path("faq.md").write_text(DOCUMENT)
    Path("cases.jsonl").write_text('{"userInput": "returns 1"}\n')
    command = "generate", "faq.md", "--count", 4, "--dataset", "cases.jsonl", "--json"
    done = json.loads(cli(*command).stdout)
    assert len(done["drafts"]) == 4
    assert sorted(done["dropped"].values()) == [1, 2]
    assert {draft["origin"] for draft in done["drafts"]} == {"model-written"}
    assert len(load_cases([Path("cases.jsonl")])) == 1

    chinese = next(draft for draft in done["drafts"] if "保修" in draft["case"]["source"])
    Drafts(store).approve([chinese["id"]])
    case = load_cases([Path("cases.jsonl")])[1]
    assert case.source == "model-written: faq.md:5 (保修)"
    assert case.expected_knowledge == ("电器的保修期为两年",)
    assert len(generate_cases(Settings(), ["faq.md"], count=2).drafts) == 2


def test_variants_keep_their_parents_labels_group_and_numbers(model, store):
    def script(request):
        messages = data_of(request)["messages"]
        mark = "ugh" if "feeling" in request.text else "teh"
        faithful, altered = [f"{mark} {text}" for text in messages], ["Order A10?"] * len(messages)
        return {"variants": [{"messages": faithful}, {"messages": altered}]}

    model.script = script
    chain = [{"userInput": "Order A1?"}, {"userInput": "Cancel it", "expectedContains": ["done"]}]
    parents = [
        {"id": "p", "conversationChain": chain},
        {"id": "q", "group": "g", "userInput": "订单A1呢", "expectedSkill": None},
        {"id": "r", "userInput": "@@@", "datasetType": "ABNORMAL_INPUT"},
    ]
    Path("cases.json").write_text(json.dumps(parents))
    done = generate_variants(Settings(), [Path("cases.json")], ["typo", "emotional"], each=2)
    Drafts(store).approve([draft.id for draft in done.drafts], Path("cases.json"))
    cases = {case.id: case for case in load_cases([Path("cases.json")])[3:]}
    assert {name: case.group for name, case in cases.items()} == {
        "p-typo-1": "p",
        "p-emotional-1": "p",
        "q-typo-1": "g",
        "q-emotional-1": "g",
    }
    assert cases["p-typo-1"].messages == ["teh Order A1?", "teh Cancel it"]
    assert cases["p-typo-1"].conversation_chain[1].expected_contains == ("done",)
    assert cases["q-typo-1"].labels("expected_skill")
    assert sum(done.dropped.values()) == 4


def test_a_scenario_fills_the_four_categories(model, store):
    def script(request):
        messages = [f"第{request.number}个问题"]
        return {"cases": [written(messages=messages, tool_calls=[CALL]).model_dump()]}

    model.script = script
    done = generate_cases(Settings(), scenario="客服，可调用get_order", categories=["all"], count=4)
    assert {d.case.category for d in done.drafts} == {kind.category[1] for kind in CATEGORIES}
    assert not any(draft.case.expected_knowledge for draft in done.drafts)
    assert model.requests[0].text.endswith("in Chinese.")


def test_with_no_model_the_command_says_what_to_set(cli):
    assert "SPANJURY_JUDGE_MODEL" in cli("generate", "--scenario", "A shop", status=2).stderr
