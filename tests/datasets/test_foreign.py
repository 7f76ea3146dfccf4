"""Other tools' datasets, and tables with columns of the user's own."""

import json
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from spanjury_collector.errors import UserError
from spanjury_evaluator.datasets.files import cases_from, load_cases
from spanjury_evaluator.datasets.names import field_named, is_users_own
from spanjury_evaluator.domain.case import Case
from spanjury_evaluator.domain.trace import EvalTrace, Turn
from spanjury_evaluator.metrics.catalog import METRICS
from spanjury_evaluator.metrics.judged import instruction_following
from tests.metrics import builders

SAVED = Path(__file__).with_name("foreign")
QUESTION, ANSWER = "Is my bike ready?", "Yes, it is ready."
CALL = {"name": "repair_status", "arguments": {"ticket": "t7"}}
HISTORY = [{"role": "user", "content": "Hello"}, {"role": "assistant", "content": "Hi"}]


def read(path, *, notices=None):
    return [case.model_dump(mode="json", exclude={"id"}) for case in load_cases([path], notices)]


@pytest.fixture
def load(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)

    def written(name, text, notices=None):
        Path(name).write_text(text if isinstance(text, str) else json.dumps(text))
        return read(Path(name), notices=notices)

    return written


@pytest.mark.parametrize(
    ("pattern", "fields"),
    [
        ("reported-adk*", {"expectedToolCalls": [CALL]}),
        ("reported-deepeval*", {"expectedToolCalls": [CALL]}),
        ("reported-openai*", {}),
        ("reported-ragas*", {}),
        ("reported-bilingual*", {"userInput": "自行车修好了吗？", "referenceOutput": "修好了。"}),
        (
            "reported-source*",
            {
                "userInput": "自行车修好了吗？",
                "referenceOutput": "修好了。",
                "metadata": {"出处": "维修手册第2页"},
            },
        ),
        ("reported-promptfoo*", {"expectedContains": ["ready"], "referenceOutput": None}),
        (
            "deepeval.*",
            {"expectedToolCalls": [CALL], "constraints": "is polite\nMust not: names a price"},
        ),
        ("ragas.*", {"expectedDocumentIds": ["faq", "7"]}),
        ("langsmith.*", {"arguments": {"user_id": "u7"}}),
        ("langfuse.*", {}),
    ],
)
def test_a_question_keeps_its_labels(pattern, fields):
    wanted = {"userInput": QUESTION, "referenceOutput": ANSWER} | fields
    found = [read(path)[0] for path in SAVED.glob(pattern)]
    assert found
    assert all({key: case.get(key) for key in wanted} == wanted for case in found)


@pytest.mark.parametrize("path", sorted(SAVED.glob("*-turns.*")), ids=lambda path: path.name)
def test_a_recorded_conversation_is_played_again_and_its_replies_are_no_labels(path):
    [case] = read(path)
    assert case["conversationChain"] == [{"userInput": "Hello"}, {"userInput": QUESTION}]
    assert case["referenceOutput"] == ANSWER


@pytest.mark.parametrize("name", ["adk.evalset.json", "adk-camel.evalset.json"])
def test_adk_transfers_are_hand_offs(name):
    [case] = read(SAVED / name)
    first, second = case["conversationChain"]
    assert (first["attachments"], first["expectedToolCalls"]) == (
        ["data:image/png;base64,//79+w=="],
        [],
    )
    assert (second["expectedAgent"], second["expectedToolCalls"]) == ("workshop", [CALL])
    assert (second["constraints"], case["arguments"]) == (
        "It is polite.",
        {"state": {"member": True}},
    )


def test_an_old_adk_test_file_is_one_conversation(load):
    use = {"tool_name": "repair_status", "tool_input": {"ticket": "t7"}}
    turns = [
        {"query": "Hello", "expected_tool_use": []},
        {"query": "?", "expected_tool_use": [use]},
    ]
    [case] = load("desk.test.json", turns)
    assert [turn["expectedToolCalls"] for turn in case["conversationChain"]] == [[], [CALL]]
    assert load("desk.evalset.json", [{"name": "a", "data": turns, "initial_session": {}}]) == [
        case
    ]


def test_earlier_messages_are_history(load):
    called = {"id": "c", "type": "function", "function": CALL | {"arguments": '{"ticket": "t7"}'}}
    image = {"type": "image_url", "image_url": {"url": "https://example.com/a.png"}}
    messages = [
        {"role": "system", "content": "Be brief."},
        *HISTORY,
        {"role": "user", "content": [{"type": "text", "text": QUESTION}, image]},
        {"role": "assistant", "tool_calls": [called]},
        {"role": "tool", "tool_call_id": "c", "content": "done"},
        {"role": "assistant", "content": ANSWER},
    ]
    wanted = {"userInput": QUESTION, "referenceOutput": ANSWER, "history": HISTORY}
    wanted |= {"expectedToolCalls": [CALL]}
    more = {"attachments": ["https://example.com/a.png"], "metadata": {"system": "Be brief."}}
    assert load("a.jsonl", {"messages": messages}) == [wanted | more]
    assert read(SAVED / "langsmith.jsonl")[1] == wanted


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("a.csv", f'input_question,output_answer\n{QUESTION},"{ANSWER}"'),
        ("a.csv", f'Inputs.Question,Outputs.Answer\n{QUESTION},"{ANSWER}"'),
        ("a.csv", f'input,expectedOutput,datasetName\n"{{""q"": ""{QUESTION}""}}","{ANSWER}",desk'),
        ("a.csv", f'input,expectedOutput\n"{{""query"": ""{QUESTION}""}}","{ANSWER}"'),
        (
            "a.json",
            {
                "eval_case_id": "a",
                "prompt": {"parts": [{"text": QUESTION}]},
                "reference": {"response": {"parts": [{"text": ANSWER}]}},
            },
        ),
        ("a.csv", f'question,answer\n{QUESTION},"{ANSWER}"'),
        ("a.csv", f'问题 / Question,"参考答案\nReference"\n{QUESTION},"{ANSWER}"'),
        ("a.jsonl", {"input": [{"role": "user", "content": QUESTION}], "ideal": ANSWER}),
        ("a.jsonl", {"item": {"question": QUESTION, "ground_truths": [ANSWER]}}),
        ("a.json", {"tests": [{"userInput": QUESTION, "reference": ANSWER}]}),
    ],
)
def test_other_shapes_of_a_question_and_its_answer(load, name, text):
    assert load(name, text) == [{"userInput": QUESTION, "referenceOutput": ANSWER}]


def test_a_message_that_looks_like_a_conversation_stays_text(load):
    assert load("a.json", {"input": json.dumps(HISTORY)}) == [{"userInput": json.dumps(HISTORY)}]


def test_an_answer_beside_the_reference_is_never_the_reference(load):
    notices = []
    cases = load("a.csv", "question,answer,ground_truth\nq,said,\n", notices)
    assert cases == [{"userInput": "q", "metadata": {"answer": "said"}}]
    assert list(map(str, notices)) == ["a.csv: kept as metadata, and not checked: answer"]


def test_two_columns_of_notes_are_both_kept(load):
    assert load("a.csv", "问题,说明,备注\nq,a,b") == [{"userInput": "q", "notes": "a\nb"}]


def test_the_rows_of_a_conversation_keep_their_own_cells(load):
    [case] = load("a.csv", "轮次,问题,答案,出处\n1,a,x,p1\n2,b,y,p2\n")
    assert [turn["referenceOutput"] for turn in case["conversationChain"]] == ["x", "y"]
    assert case["metadata"] == {"出处": ["p1", "p2"]}


OWN = "出处 难度 答案来源 问题类型 用户ID 知识库 difficulty question_id topic author context"
LABELS = (
    "expectedContians expceted_output expected_value should_reject must_include 期望金额 "
    "期忘关键词 参考答按 禁止词 intent tools 关键词 assertions ground_turth rubric userImput "
    "forbiden"
)


def test_a_name_is_the_users_own_unless_it_may_be_a_label():
    assert [name for name in OWN.split() if not is_users_own(name)] == []
    assert [n for n in LABELS.split() if is_users_own(n) or field_named(Case, n)] == []


CONFIG = """
prompts: ["Translate to {{language}}: {{ text }}"]
assertionTemplates: {short: {type: not-icontains, value: sorry}}
defaultTest:
  vars: {language: French}
  assert: [{$ref: "#/assertionTemplates/short"}]
tests:
  - description: Greetings
    vars: {text: [Hello, Hi], word: Salut}
    assert:
      - {type: contains, value: "{{word}}"}
      - {type: llm-rubric, value: is friendly}
  - file://more.csv
"""


def test_a_promptfoo_config_with_its_defaults_and_files(load):
    Path("more.csv").write_text(
        'text,__expected1,__expected2\nTea,"contains-any: thé,the",is-json\n'
    )
    hello, hi, tea = load("promptfooconfig.yaml", CONFIG)
    assert hello == {
        "checkFacts": True,
        "userInput": "Translate to French: Hello",
        "expectedContains": ["Salut"],
        "expectedNotContains": ["sorry"],
        "constraints": "is friendly",
        "notes": "Greetings",
        "metadata": {"word": "Salut"},
    }
    assert hi["userInput"] == "Translate to French: Hi"
    assert (tea["expectedAnyOf"], tea["expectedSchema"]) == (["thé", "the"], {})
    Path("more.csv").write_text("text,__expected\nTea,ok\nTea,python: True\n")
    with pytest.raises(UserError, match=r"more\.csv, line 3: python cannot be honoured"):
        load("promptfooconfig.yaml", CONFIG)


@pytest.mark.parametrize(
    ("cell", "right", "wrong"),
    [
        ("4.5 (net)", "4.5 (net)\n", "4x5 (net)"),
        ("Note: ok", "Note: ok", "ok"),
        ("not-equals: no", "nope", "no"),
        ("starts-with: Yes", "Yes!", "Oh Yes"),
        (r"regex: \b30\b", "共30天", "300"),
        ("not-regex: a.b", "a\nb", "x\na-b"),
        ("contains-all: a, b", "b a", "a"),
        ("not-contains-all: a, b", "a", "b\na"),
        ("not-icontains-any: a, b", "c", "B"),
        ("is-json: {required: [a]}", '{"a": 1}', "{}"),
    ],
)
def test_an_assertion_means_what_it_does_in_promptfoo(cell, right, wrong):
    [case] = cases_from([{"question": "q", "__expected": cell}], [])
    traces = (builders.trace(builders.turn("q", answer)) for answer in (right, wrong))
    assert [METRICS["expected_content"].score(case, t).status for t in traces] == ["pass", "fail"]


def test_our_labels_hold_beside_promptfoos(load):
    [case] = load("a.csv", "question,__Expected,expectedContains,期望意图\nq,contains: a,b,c\n")
    assert (case["expectedContains"], case["expectedIntent"]) == (["a", "b"], "c")


@pytest.mark.parametrize(
    ("record", "name"),
    [
        ({"assert": [{"type": "javascript", "value": "true"}]}, "javascript"),
        ({"assert": [{"type": "similar", "value": "a", "threshold": 0.8}]}, "similar"),
        ({"assert": [{"type": "latency", "threshold": 10}]}, "latency"),
        ({"assert": [{"type": "not-llm-rubric", "value": "a"}]}, "not-llm-rubric"),
        ({"assert": [{"type": "contains", "value": "a", "transform": "output.a"}]}, "transform"),
        ({"assert": [{"type": "contains", "value": "{{q | upper}}"}]}, "upper"),
        ({"assert": [{"type": "assert-set", "threshold": 0.5, "assert": []}]}, "assert-set"),
        ({"assert": [], "threshold": 0.5}, "threshold"),
        ({"__expected": "cost(0.1)"}, "cost"),
        ({"eval_id": "a", "final_session_state": {"a": 1}}, "finalSessionState"),
        ({"rubrics": {"score1_description": "bad"}}, "rubrics"),
        ({"expected_labels": {"tone": "calm"}}, "expectedLabels"),
    ],
)
def test_what_cannot_be_honoured_is_an_error_that_names_it(record, name):
    with pytest.raises(UserError, match=f"row 1: .*{name}.* cannot be honoured"):
        cases_from([record if "eval_id" in record else {"question": "q"} | record], [])


KEYS = (
    "vars assert type value options tests defaultTest prompts scenarios config inputs outputs "
    "messages role content eval_id conversation user_content parts text intermediate_data "
    "turns user_input __expected expected_tool_use data name query expectations metadata $ref item "
    "history tool_calls function expectedOutput input_a session_input state attachments "
    "input tool_uses"
)
VALUES = st.recursive(
    st.sampled_from(
        [None, 1, 0.5, True, "", "a", "user", "contains", "is-json", "{{a}}", "[", "{}"]
    ),
    lambda inner: (
        st.lists(inner, max_size=2)
        | st.dictionaries(st.sampled_from(KEYS.split()), inner, max_size=4)
    ),
    max_leaves=12,
)


@settings(max_examples=200)
@given(st.dictionaries(st.sampled_from(KEYS.split()), VALUES, min_size=1, max_size=3))
def test_any_record_gives_cases_or_a_message(tmp_path_factory, record):
    (path := tmp_path_factory.getbasetemp() / "any.json").write_text(json.dumps(record))
    try:
        assert all(case.id for case in load_cases([path]))
    except UserError as error:
        assert "any.json" in str(error)


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("ours.yaml", "- {模拟用户: {目标: Get a refund., 人设: Curt}, 参考答案: Refunded}"),
        (
            "ours.csv",
            "user.goal,user.persona,user.maxTurns,reference\nGet a refund.,Curt,4.0,Refunded",
        ),
        ("zh.csv", "用户目标,用户画像,参考答案\nGet a refund.,Curt,Refunded"),
        (
            "deepeval.csv",
            "scenario,turns,expected_outcome,user_description,context\n"
            "Get a refund.,,Refunded,Curt,",
        ),
        (
            "deepeval.json",
            '[{"scenario": "Get a refund.", "turns": null, "expected_outcome": "Refunded",'
            ' "user_description": "Curt", "persona": null, "context": null}]',
        ),
    ],
)
def test_a_goal_with_no_message_is_a_simulated_user(tmp_path, name, text):
    (tmp_path / name).write_text(text, "utf-8")
    [case] = load_cases([tmp_path / name])
    assert (case.user.goal, case.user.persona, case.user_turns) == ("Get a refund.", "Curt", [])
    assert (case.reference_output, case.type) == ("Refunded", "MULTI_TURN")


def test_a_rubric_is_read_for_its_facts_too():
    rubric = {"type": "llm-rubric", "value": "Says that it is Paris"}
    rows = [{"vars": {"q": "a"}, "assert": [rubric]}, {"userInput": "a", "constraints": "Short"}]
    trace = EvalTrace(session_id="s", complete=True, turns=(Turn(input="a", output="Rome"),))
    prompts = [instruction_following(case, trace).prompt for case in cases_from(rows, [])]
    assert ["Do not judge whether its facts" in each.text for each in prompts] == [False, True]


def test_an_adk_scenario_is_a_simulated_user():
    plan = {"starting_prompt": "Hi", "conversation_plan": "Book a bike.", "user_persona": "NOVICE"}
    [case] = cases_from([{"eval_id": "a", "conversation": None, "conversation_scenario": plan}], [])
    assert (case.messages, case.user.goal, case.user.persona) == (["Hi"], "Book a bike.", "NOVICE")


@pytest.mark.parametrize(
    "table",
    [
        "标准问题,标准答案\n{q},{a}",
        "Q,A\n{q},{a}",
        "question,A,B,answer\n{q},x,y,{a}",
        "问题,问题描述,答案\n{q},x,{a}",
        "question,ground_truths\n{q},\"['{a}']\"",
        "user_input,reference,llm_context_precision_with_reference\n{q},{a},1",
        'input,expectedOutput,datasetId\n"""{q}""","""{a}""",d1',
        "language,ticket_message,__expected\nen,{q},factuality:{a}",
    ],
)
def test_tables_as_public_projects_keep_them(load, table):
    (case,) = load("cases.csv", table.format(q="修好了吗", a="修好了"))
    assert (case["userInput"], case["referenceOutput"]) == ("修好了吗", "修好了")


def test_a_row_may_leave_a_numbered_assertion_empty(load):
    (case,) = load("tests.csv", "question,__expected1,__expected2\nHello,contains: Hi,\n")
    assert case["expectedContains"] == ["Hi"]


def test_raw_tags_are_no_part_of_a_variable(load):
    (case,) = load("tests.json", [{"vars": {"question": "Fix {% raw %}{{a}}{% endraw %}"}}])
    assert case["userInput"] == "Fix {{a}}"


def test_a_call_that_is_a_message_of_its_own(load):
    said = {"user": QUESTION, "tool_call": json.dumps(CALL), "tool_response": "ok", "ai": ANSWER}
    messages = [{"role": role, "content": text} for role, text in said.items()]
    (case,) = load("swift.jsonl", {"messages": messages})
    assert (case["expectedToolCalls"], case["referenceOutput"]) == ([CALL], ANSWER)


@pytest.mark.parametrize(
    ("outputs", "fields"),
    [
        ({"ideal_response": ANSWER}, {"referenceOutput": ANSWER}),
        (
            {"must_contain": ["Yes"], "tools": ["a"]},
            {"expectedContains": ["Yes"], "metadata": {"tools": ["a"]}},
        ),
    ],
)
def test_other_names_in_an_examples_outputs(load, outputs, fields):
    (case,) = load("examples.json", [{"inputs": {"question": QUESTION}, "outputs": outputs}])
    assert {key: case[key] for key in fields} == fields
