"""A failed play beside a passing one, on a real agent with a scripted model."""

import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from spanjury_evaluator.diagnosis.changes import Steady, change
from tests.scripted_model import Reply, scripted_model

AGENT = """
import json, os, time, uuid
from datetime import datetime
import spanjury
from openai import OpenAI

client = OpenAI(base_url=os.environ["MODEL_URL"], api_key="none")
TOOLS = [{"type": "function", "function": {"name": "get_order", "parameters": {}}}]


@spanjury.tool
def get_order(id):
    status = "lost" if FAULT == "tool" else "shipped"
    return {"request": str(uuid.uuid4()), "at": time.time(), "order": {"id": id, "status": status}}


def answer(text, history, biz_code):
    global FAULT
    FAULT = os.environ.get("FAULT", "")
    rule = "Never look anything up." if FAULT == "prompt" else "Look the order up first."
    system = f"You help with orders. It is {datetime.now().isoformat()}. {rule} Be brief."
    earlier = [] if FAULT == "history" else history
    messages = [{"role": "system", "content": system}, *earlier, {"role": "user", "content": text}]
    model = "small" if FAULT == "model" else "large"
    while True:
        reply = client.chat.completions.create(model=model, messages=messages, tools=TOOLS)
        message = reply.choices[0].message
        if not message.tool_calls:
            return message.content
        messages.append(message.model_dump(exclude_none=True))
        for call in message.tool_calls:
            result = json.dumps(get_order(**json.loads(call.function.arguments)))
            messages.append({"role": "tool", "tool_call_id": call.id, "content": result})
"""
CASE = {
    "id": "where",
    "conversationChain": [
        {"userInput": "Hello, my order is A1042."},
        {"userInput": "Where is it?", "expectedContains": ["shipped"]},
    ],
}


def shop(request):
    """Its words differ on every call, as a real model's do."""
    last = request.messages[-1]
    if last["role"] == "tool":
        status = json.loads(last["content"])["order"]["status"]
        return Reply(f"It is {status}{'!' * request.number}")
    if "Hello" in last["content"]:
        return Reply(f"Hi{'!' * request.number}")
    if "Never" in request.text or "A1042" not in request.text or request.body["model"] == "small":
        return Reply("I cannot tell.")
    return Reply(tool_calls=[("get_order", {"id": "A1042"})])


@pytest.fixture
def play(cli, tmp_path):
    (tmp_path / "agent.py").write_text(AGENT)
    (tmp_path / "cases.json").write_text(json.dumps([CASE]))
    with scripted_model(shop) as model:

        def run(fault, *options, status=0):
            arguments = "run", "--agent", "agent.py:answer", "--dataset", "cases.json", *options
            return cli(*arguments, env={"MODEL_URL": model.url, "FAULT": fault}, status=status)

        yield run


def test_each_change_is_found_past_times_ids_and_wording(play, cli, store, tmp_path):
    good = json.loads(play("", "--json", "--name", "good").stdout)
    assert good["summary"]["passed"] == 1
    expected = {
        "prompt": (1, 'the system prompt changed ("Look the order up first" became "Never look'),
        "model": (1, 'the model changed ("large" became "small")'),
        "history": (2, 'the prompt lacks the message "Hello, my order is A1042."'),
        "tool": (3, 'get_order returned something else (at order.status, "shipped" became "lost")'),
    }
    for fault, (step, how) in expected.items():
        [case] = json.loads(play(fault, "--json", "--name", fault).stdout)["cases"]
        assert case["contrast"]["evidence"].startswith(f"It first differs at step {step}: {how}")
        assert case["contrast"]["run_id"] == good["id"]
    cause = case["cause"]
    assert (cause["origin"], cause["span_id"]) == ("tool", case["contrast"]["span_id"])

    for name in ("good", "prompt"):
        cli("runs", "export", name, "--output", f"{name}.json")
    told = "first differs at step 1: the system prompt changed"
    assert told in cli("compare", "good", "prompt", status=1).stdout
    gated = cli("gate", "prompt.json", "--baseline", "good.json", "--markdown", "pr.md", status=1)
    assert told in " ".join(gated.stdout.split())
    assert told in (tmp_path / "pr.md").read_text()

    (tmp_path / "cases.json").write_text(json.dumps([CASE | {"expectedContains": ["today"]}]))
    assert json.loads(play("tool", "--json").stdout)["cases"][0]["contrast"] is None


def test_a_failed_repeat_is_laid_beside_one_that_passed(home, tmp_path):
    import spanjury
    from spanjury_evaluator import evaluate

    stock = iter([[{"id": "new", "text": "Returns take 30 days."}], [{"id": "old", "text": "14."}]])

    @spanjury.retrieval
    def search(query):
        return next(stock)

    (tmp_path / "c.json").write_text('[{"userInput": "Returns?", "expectedContains": ["30 days"]}]')
    run = evaluate(lambda text: search(text)[0]["text"], "c.json", repeats=2, concurrency=1)
    failed = next(case for case in run.cases if case.status == "fail")
    assert (failed.contrast.kind, failed.contrast.run_id) == ("chunks", run.id)
    assert failed.cause.origin == "retrieval"


@pytest.mark.parametrize(
    ("old", "new", "told"),
    [
        ("Reply in English.", "Reply in Estonian.", '"English" became "Estonian"'),
        ("Help", "Help them kindly", '"them kindly" was added'),
        ("请先查询订单。再回答。", "再回答。", '"请先查询订单。" is gone'),
        ({"items": [1]}, {"items": [1, 2]}, "at items.1, 2 was added"),
        ({"price": 10}, {"price": "10"}, 'at price, 10 became "10"'),
    ],
)
def test_a_change_is_told_in_whole_words(old, new, told):
    assert str(change(old, new)) == told


VALUES = st.recursive(
    st.none() | st.integers() | st.text(max_size=8),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(st.text(max_size=2), inner),
    max_leaves=8,
)


@given(VALUES, VALUES)
def test_any_two_unequal_values_have_a_change(old, new):
    old, new = Steady().value(old), Steady().value(new)
    assert old == new or str(change(old, new))


def test_an_id_that_the_failure_is_about_is_not_noise():
    stale = "0b9c1f52-7a31-4c55-9d0e-2f6a8e3b1c44"
    assert Steady().text(f"card {stale} at 2027-01-04T10:00:01Z") == "card … at …"
    assert stale in Steady(f"The card was {stale}.").text(f"card {stale}")
