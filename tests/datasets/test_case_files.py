import csv
import io
import json
import re

import pytest
from hypothesis import example, given, settings
from hypothesis import strategies as st

from benchmarks import encodings
from spanjury_collector.errors import UserError
from spanjury_evaluator.datasets.appending import as_data, as_yaml
from spanjury_evaluator.datasets.files import fingerprint, load_cases, read_document
from spanjury_evaluator.datasets.formats import source
from spanjury_evaluator.datasets.parsing import parse_case


@pytest.fixture
def load(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)

    def load(name, text, encoding="utf-8"):
        (tmp_path / name).write_bytes(text.encode(encoding))
        return [as_data(case) for case in load_cases([name])]

    return load


@pytest.fixture
def refusal(load):
    def refusal(name, text):
        with pytest.raises(UserError) as caught:
            load(name, text)
        return str(caught.value)

    return refusal


@pytest.mark.parametrize(
    "name",
    [
        "pasted-from-a-page.json",
        "excel-utf8.csv",
        "excel-chinese-windows.csv",
        "excel-unicode.tsv",
        "titled-semicolons.csv",
    ],
)
def test_saved_files_equal_the_clean_one(shared, name):
    clean = json.loads((shared / "inputs/clean.json").read_text())
    assert [as_data(case) for case in load_cases([shared / "inputs" / name])] == clean


def test_published_examples_load_as_they_are(shared, load):
    text = "\n".join(path.read_text() for path in sorted((shared / "seeds").iterdir()))
    objects = re.findall(r'^\{\n\s+"id":.*?^\}', text, re.MULTILINE | re.DOTALL)
    basic, knowledge, negative, chain = load("first.json", "\n".join(objects[:4]))
    assert (basic["evalMode"], basic["mockDataId"]) == ("E2E_MOCK", "MOCK-TRACE-001")
    assert (knowledge["expectedSkill"], len(knowledge["expectedKnowledge"])) == (None, 2)
    assert (len(negative["keywords"]), negative["expectedKnowledge"]) == (2, [])
    assert [turn["turnNumber"] for turn in chain["conversationChain"]] == [1, 2, 3]
    array = re.search(r"^\[\s+\{\s+“id”.*?^\]$", text, re.MULTILINE | re.DOTALL)[0]
    first, _ = load("second.json", array)
    assert first["expectedToolCalls"] == [{"name": "internal_hr_system_query"}]
    assert len(first["expectedContains"]) == 3


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("a.json", '{"ID": 1.10, "User Input": "NA", "expected_output_keywords": "0042"}'),
        ("a.json", "{cases: [{id: '1.10', input: 'NA', expectedContains: ['0042'],},]} // x"),
        ("a.json", "```json\n[{“id”: “1.10”,\u00a0“input”: “NA”, “期望包含”: [“0042”]}]\n```\n"),
        ("a.jsonl", '\n{"id": "1.10", "input": "NA", "expectedContains": ["0042"], "_by": 1}\n'),
        ("a.jsonl", '[\n{"id": "1.10", "input": "NA", "expectedContains": ["0042"]}\n]'),
        ("a.yaml", "- id: 1.10\n  user_input: NA\n  expected-contains: [0042]\n"),
        ("a.yml", "_all: &all {expectedContains: 0042}\ncases:\n- {<<: *all, id: 1.10, input: NA}"),
        ("a.csv", "sep=;\r\n用例编号;问题;预期关键词;期望技能\r\n1.10;NA;0042;\r\n"),
        ("a.csv", ',id,input,expectedContains\n0, 1.10, NA, "[""0042""]"\n,,,\n'),
        ("a.tsv", "id\tinput\texpectedContains\t_owner\n1.10\tNA\t0042\tQA\n"),
    ],
)
def test_every_format_and_spelling_keeps_exact_text(load, name, text):
    assert load(name, text) == [{"id": "1.10", "userInput": "NA", "expectedContains": ["0042"]}]


def test_yaml_guesses_no_types(load):
    words = ["no", "True", "2026-01-02", "12:30", "1e3", "0x1F", "1005007651467331", "1.10"]
    listed = f"[{', '.join(words)}]"
    [case] = load("a.yaml", f"{{input: no, expectedContains: {listed}, metadata: {{a: {listed}}}}}")
    assert (case["userInput"], case["expectedContains"]) == ("no", words)
    assert case["metadata"]["a"] == ["no", True, *words[2:6], 1005007651467331, 1.1]


@pytest.mark.parametrize(
    ("encoding", "question"),
    [
        ("gbk", "退货要几天？运费由谁承担？"),
        ("utf-16", "退货要几天？"),
        ("big5", "請問退貨要幾天？運費由誰負擔？"),
        ("cp1252", "Where’s my café order? It cost 5€"),
        ("utf-8", "锟斤拷锟斤拷烫烫烫 ?!?!?!.... ÃÂ¢â‚¬"),
        ("utf-8", "<meta charset=gbk> 退货"),
    ],
)
def test_encodings(load, encoding, question):
    assert load("a.csv", f"id,input\r\n1,{question}\r\n", encoding)[0]["userInput"] == question


def test_null_empty_and_absent(load):
    none, unlabelled = load("a.csv", "input,expectedSkill,expectedToolCalls\na,null,[]\nb,,\n")
    assert (none["expectedSkill"], none["expectedToolCalls"]) == (None, [])
    assert unlabelled.keys() == {"id", "userInput"}
    assert load("a.json", '{"userInput": ""}')[0]["userInput"] == ""
    assert load("a.csv", "input,datasetType\n,异常输入\n")[0]["userInput"] == ""


@pytest.mark.parametrize(
    ("written", "calls"),
    [
        (None, []),
        ("find, ship", [{"name": "find"}, {"name": "ship"}]),
        ('find(id="7", all=true)', [{"name": "find", "arguments": {"id": "7", "all": True}}]),
        (
            {"tool": "find", "params": {"n": 2**53 + 1}},
            [{"name": "find", "arguments": {"n": 2**53 + 1}}],
        ),
        (
            {"type": "function", "function": {"name": "find", "arguments": '{"n": 1.5}'}},
            [{"name": "find", "arguments": {"n": 1.5}}],
        ),
        (
            [{"find": {"n": [1, ""]}}],
            [{"name": "find", "acceptedArguments": {"n": [1, ""]}, "optionalArguments": ["n"]}],
        ),
    ],
)
def test_ways_to_write_a_call(written, calls):
    case = parse_case({"input": "q", "expected_tool_call": written})
    assert as_data(case)["expectedToolCalls"] == calls


def test_a_conversation_on_several_rows(load):
    rows = "id,scene,turn,input,expectedContains\nA,s,1,hi,\n,,2,and?,yes\nB,,,alone,\n"
    chain, single = load("a.csv", rows)
    assert chain == {
        "id": "A",
        "sceneName": "s",
        "userInput": "hi",
        "conversationChain": [
            {"turnNumber": 1, "userInput": "hi"},
            {"turnNumber": 2, "userInput": "and?", "expectedContains": ["yes"]},
        ],
    }
    assert single == {"id": "B", "userInput": "alone"}


def test_half_an_emoji_is_replaced(load):
    [case] = load("a.json", r'{"input": "ok\ud83d", "metadata": {"\ud83d": "\ud83d\ude00"}}')
    assert (case["userInput"], case["metadata"]) == ("ok\ufffd", {"\ufffd": "😀"})


def test_ids_for_cases_without_one_do_not_depend_on_order_or_format(load):
    a, b, again = (case["id"] for case in load("a.csv", "input\na\nb\na\n"))
    assert [case["id"] for case in load("b.yaml", "- input: b\n- input: a\n")] == [b, a]
    assert again == f"{a}-2"


def test_fingerprint_follows_content_only():
    def of(**fields):
        return fingerprint(parse_case({"input": "q", **fields}))

    assert of() == of(id="x", source="y", expectedContains=[], datasetType="basic function")
    assert of(expectedToolCalls="f(a=2, b=1)") == of(expectedToolCalls="f(b=1, a=2.0)")
    assert len({of(), of(expectedSkill=None), of(expectedToolCalls=[]), of(keywords="k")}) == 4


def test_all_faults_are_reported_at_once(refusal):
    text = """[
      {"id": "a", "input": "hi"},
      {"id": "b", "input": "hi", // a comment
       "expectedContians": ["x"],
       "expectedRoute": "SKIL_HIT"},
      {"id": "c", "conversationChain": [
         {"input": "one"},
         {"expectedContains": "two"}]},
      {"id": "a", "input": "again"}
    ]"""
    assert refusal("a.json", text).split("\n  ") == [
        "4 faults in the case files:",
        "a.json, line 4: expectedContians: unknown key; did you mean expectedContains?",
        "a.json, line 5: expectedRoute: unknown value 'SKIL_HIT'; did you mean SKILL_HIT?",
        "a.json, line 8: conversationChain[1].userInput: is missing",
        "a.json, line 9: id: 'a' is also used at a.json, line 2",
    ]


LAUGHS = "_0: &a0 [x]\n" + "".join(f"_{n}: &a{n} [{f'*a{n - 1}, ' * 30}]\n" for n in range(1, 9))


@pytest.mark.parametrize(
    ("name", "text", "message"),
    [
        ("a.json", '{"input": "a",\n"input": "b"}', "line 2: the key 'input' is given twice"),
        ("a.yaml", "input: a\ninput: b", "line 2: the key 'input' is given twice"),
        ("a.json", '{"input": "a", "userInput": "b"}', "userInput: means the same as input"),
        ("a.json", '{"input"："a"}', "line 1: not valid JSON: ： is full-width"),
        ("a.json", '{\n“input: "a"}', "line 2: not valid JSON: use straight quotes"),
        ("a.json", '{"input": "a", "metadata": {"n": NaN}}', "NaN is not a JSON number"),
        ("a.json", '{"input": "a", "expectedContains": [""]}', "an item is empty"),
        ("a.json", '{"input": "a", "expectedToolCall": "look it up"}', "cannot read"),
        ("a.json", '{"bizCode": "x", "cases": [{"input": "a"}]}', "cases: unknown key"),
        ("a.jsonl", '{"input": "a"}\n{"input": \n{"input": "c"}', "line 2: not valid JSON"),
        ("a.yaml", "- id: 订单\n  input: where is #1001", "line 2: #1001 reads as a YAML comment"),
        ("a.yaml", "- input: 订单\n\tid: b", "not valid YAML"),
        ("a.yaml", "input: !urgent help", "reads as a YAML tag"),
        ("a.csv", "id,input\n1,a, b\n", "line 2: cell 3 has no column heading"),
        ("a.csv", 'id,input\n1,"a\n2,b\n', "line 2: unbalanced quotes"),
        ("a.csv", "id,input\n1.00501E+15,a\n", "line 2: id: 1.00501E+15 is a long number"),
        ("a.csv", "id,userImput,category\n1,a,b\n", "unknown column; did you mean userInput?"),
        ("a.csv", "id,category\n1,a\n", "line 1: there is no userInput column"),
        ("a.csv", "input,question\na,b\n", "mean the same"),
        ("a.csv", 'input,expectedContains\na,"[A, B]"', "write a JSON array"),
        ("a.json", '{"input": "a", "expectedToolCall": "f(**{1: 2})"}', "cannot read"),
        ("a.json", "[]", "no cases in a.json"),
        ("a.pdf", "x", "cases are read from"),
        pytest.param("a.json", "[" * 100_000, "nested more than 64 deep", id="deep json"),
        pytest.param("a.yaml", "[" * 100_000, "nest", id="deep yaml"),
        pytest.param("a.yaml", "&a [*a]", "nested more than 64 deep", id="a cycle"),
        pytest.param("a.yaml", LAUGHS, "aliases add more than", id="nested aliases"),
    ],
)
def test_one_line_names_the_cause(refusal, name, text, message):
    said = refusal(name, text)
    assert message in said
    assert "\n" not in said


def test_size_limit(refusal, monkeypatch):
    monkeypatch.setattr(source, "MAX_BYTES", 2**20)
    assert refusal("a.json", " " * 2**21) == "a.json is larger than 1 MB; split it"


def test_folders_and_missing_files(load, tmp_path):
    (tmp_path / "more").mkdir()
    for name in ("mocks.json", "shop.mocks.yaml", ".hidden.json", "~$open.xlsx", "README.md"):
        (tmp_path / name).write_text("not cases")
    load("more/b.yaml", "input: b")
    load("cases.json", '{"input": "a"}')
    assert [c.user_input for c in load_cases([tmp_path, "cases.json"])] == ["a", "b"]
    with pytest.raises(UserError, match=r"^no dataset at case\.json; did you mean cases\.json\?$"):
        load_cases(["case.json"])


TEXT = st.text(st.characters(codec="utf-8", exclude_characters="\r"), min_size=1).filter(
    lambda text: text == text.strip() and "```" not in text
)


@given(st.lists(st.tuples(TEXT, st.lists(TEXT, max_size=3)), min_size=1, max_size=3))
def test_any_text_survives_every_format(tmp_path_factory, pairs):
    cases = [
        {"id": f"c{n}", "userInput": question, "expectedContains": keywords}
        for n, (question, keywords) in enumerate(pairs)
    ]
    table = io.StringIO()
    rows = [[c["id"], c["userInput"], json.dumps(c["expectedContains"])] for c in cases]
    csv.writer(table).writerows([list(cases[0]), *rows])
    files = {
        "a.json": "// comment\n" + json.dumps(cases, ensure_ascii=False),
        "a.jsonl": "\n".join(json.dumps(case, ensure_ascii=False) for case in cases),
        "a.yaml": as_yaml(cases),
        "a.csv": table.getvalue(),
    }
    for name, text in files.items():
        (path := tmp_path_factory.getbasetemp() / name).write_bytes(text.encode())
        assert [as_data(case) for case in load_cases([path])] == cases


PIECES = [*"{}[]:,\"'“”\n\t #-&*!\\", "//", "/*", "input", "id", "turns", "turn", "1.5", "null"]


@given(st.lists(st.sampled_from(PIECES), max_size=25).map("".join))
def test_broken_text_gives_cases_or_a_message(tmp_path_factory, text):
    for name in ("b.json", "b.jsonl", "b.yaml", "b.csv"):
        (path := tmp_path_factory.getbasetemp() / name).write_text(text)
        try:
            assert all(case.id for case in load_cases([path]))
        except UserError as error:
            assert name in str(error)


def test_read_document(tmp_path):
    (path := tmp_path / "settings.yaml").write_text("rate: 0.5\nprice: 1e-6\ncountry: no\non: true")
    assert read_document(path) == {"rate": 0.5, "price": 1e-6, "country": "no", "on": True}
    path.write_text("# nothing yet\n")
    assert read_document(path) is None


def test_every_bfcl_label_loads(shared):
    for line in (shared / "labelled/bfcl/dev.jsonl").read_text().splitlines():
        calls = json.loads(line)["expected_calls"]
        case = parse_case({"input": "q", "expected_calls": calls})
        loaded = [call.accepted_arguments for call in case.expected_tool_calls]
        assert loaded == [call["accepted_arguments"] for call in calls]


@pytest.mark.parametrize(
    ("encoding", "question"),
    [
        ("gbk", "检索结果不相关"),
        ("cp1252", "ação"),
        ("cp1252", "déjà vu"),
        ("euc_kr", "환불해 주세요. 주문한 상품이 아직 도착하지 않았습니다"),
    ],
)
def test_one_short_phrase_in_a_legacy_encoding(load, encoding, question):
    assert load("a.csv", f"id,input\r\n1,{question}\r\n", encoding)[0]["userInput"] == question


def test_legacy_text_after_much_ascii():
    text = "plain\n" * 100_000 + "退货要几天？运费由谁承担？"
    assert source.decode(text.encode("gbk"))[0] == text


@pytest.mark.parametrize("pasted", ["退货要几天".encode("gbk"), b"caf\xe9", "退".encode()[:2]])
def test_one_foreign_line_does_not_garble_a_utf8_file(pasted):
    with pytest.raises(source.Unreadable, match="save it as UTF-8"):
        source.decode("我的订单到哪了\n".encode() + pasted)


@pytest.mark.parametrize(
    ("encoding", "word", "likely"),
    [
        ("gbk", "赔偿", "Big5 or .*GBK.*"),
        ("euc_kr", "환불해 주세요", "Korean or GBK"),
        ("cp1252", "20°C", "Windows-1252"),
    ],
)
def test_a_file_whose_encoding_is_in_doubt_is_refused_by_name(load, encoding, word, likely):
    with pytest.raises(UserError, match=rf"a\.csv: .* may be {likely}; save it as UTF-8"):
        load("a.csv", f"input,expectedNotContains\r\nWhere is it?,{word}\r\n", encoding)


@pytest.mark.parametrize("encoding", encodings.PHRASES)
def test_short_legacy_files_are_read_right_or_refused(encoding):
    assert encodings.outcomes(encoding, cases=2, count=100)["misread"] == 0
    assert encodings.outcomes(encoding, cases=10, count=100)["right"] >= 90


@given(st.text(st.characters(codec="utf-8", exclude_characters="\ufeff")))
def test_utf8_is_never_in_doubt(text):
    assert source.decode(text.encode())[0] == text


@settings(derandomize=True, deadline=None)
@given(st.text(st.characters(codec="utf-8", min_codepoint=1)))
@example('{"userInput": "é"}')
@pytest.mark.parametrize("encoding", ["utf-8", "utf-16-le", "utf-16-be"])
def test_a_byte_order_mark_settles_the_encoding(encoding, text):
    assert source.decode(f"\ufeff{text}".encode(encoding))[0] == text
