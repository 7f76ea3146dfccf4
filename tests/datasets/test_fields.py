"""The fields on agents, answers, history and attachments, in each kind of file."""

import csv
import json
from pathlib import Path

import openpyxl
import pytest
import yaml

from spanjury_collector.errors import UserError
from spanjury_evaluator.datasets.files import fingerprint, load_cases
from spanjury_evaluator.datasets.parsing import parse_case
from spanjury_evaluator.domain.case import Case

FIELDS = {
    "userInput": "退款",
    "expectedAgent": "Seat Booking Agent",
    "expectedRoute": "refund_node",
    "forbiddenTools": ["delete_order", "wire"],
    "expectedAnyOf": ["已退款", "退款成功"],
    "expectedMatches": [r"[A-Z]{1,3}\d+", "[1,2]"],
    "expectedJson": {"ok": True, "order": {"total": 12.5}},
    "expectedSchema": {"type": "object", "required": ["ok"]},
    "history": [{"role": "user", "content": "我是小王"}, {"role": "assistant", "content": "你好"}],
    "arguments": {"user_id": "u7"},
    "attachments": ["files/a, b.png"],
    "approve": False,
}
IN_CHINESE = {
    "问题": "退款",
    "期望智能体": "Seat Booking Agent",
    "期望路由": "refund_node",
    "禁止调用工具": "delete_order、wire",
    "期望包含任一": "已退款，退款成功",
    "期望正则": "[A-Z]{1,3}\\d+\n[1,2]",
    "期望JSON": '{"ok": true, "order": {"total": 12.5}}',
    "期望Schema": '{"type": "object", "required": ["ok"]}',
    "历史对话": "用户：我是小王\n助手：你好",
    "附加参数": '{"user_id": "u7"}',
    "附件": "files/a, b.png",
    "是否批准": "否",
}


def write(path: Path, fields: dict) -> Path:
    (path.parent / "files").mkdir(parents=True, exist_ok=True)
    (path.parent / "files/a, b.png").write_bytes(b"png")
    cells = [v if isinstance(v, str) else json.dumps(v) for v in fields.values()]
    if path.suffix == ".csv":
        with path.open("w", newline="") as file:
            csv.writer(file).writerows([fields, cells])
    elif path.suffix == ".xlsx":
        book = openpyxl.Workbook()
        book.active.append(list(fields))
        book.active.append(cells)
        book.save(path)
    else:
        path.write_text((json.dumps if path.suffix == ".json" else yaml.safe_dump)([fields]))
    return path


@pytest.mark.parametrize(
    ("suffix", "fields"),
    [(suffix, FIELDS) for suffix in ("json", "yaml", "csv", "xlsx")]
    + [("csv", IN_CHINESE), ("xlsx", IN_CHINESE)],
)
def test_each_field_reads_the_same_from_each_format(tmp_path, suffix, fields):
    [case] = load_cases([write(tmp_path / f"cases.{suffix}", fields)])
    assert {key: case.model_dump(mode="json")[key] for key in FIELDS} == FIELDS


def test_a_stored_case_finds_its_attachment_from_any_folder(tmp_path, monkeypatch):
    write(tmp_path / "a/cases.json", FIELDS)
    monkeypatch.chdir(tmp_path)
    [case] = load_cases([Path("a/cases.json")])
    monkeypatch.chdir("/")
    [turn] = Case.model_validate_json(case.model_dump_json()).user_turns
    assert turn.attachments == (str(tmp_path / "a/files/a, b.png"),)
    [moved] = load_cases([write(tmp_path / "b/cases.json", FIELDS)])
    assert (moved.id, fingerprint(moved)) == (case.id, fingerprint(case))


def test_a_turn_adds_to_what_the_case_gives_the_agent():
    chain = [{"userInput": "Refund it", "arguments": {"b": 2}}, {"approve": "later"}]
    url = "https://example.com/a.png"
    case = parse_case({"arguments": {"a": 1}, "attachments": url, "turns": chain})
    assert case.user_turns == [
        ("Refund it", {"a": 1, "b": 2}, (url,), None, False),
        ("", {"a": 1}, (), "later", True),
    ]


@pytest.mark.parametrize(
    ("fields", "message"),
    [
        ({"attachments": ["gone.png"]}, "attachments: there is no file at gone.png"),
        ({"expectedMatches": "(a"}, "is not a regular expression"),
        ({"expectedMatches": "((a{999}){999}){999}"}, "repeats more than"),
        ({"expectedSchema": {"type": "text"}}, r"not a valid JSON Schema at \$.type"),
        ({"expectedSchema": {"items": {"pattern": "("}}}, "is not a regular expression"),
        ({"expectedSchema": {"$ref": "other.json"}}, "nothing is fetched"),
        ({"expectedSchema": {"items": {"$ref": "#/$defs/gone"}}}, "is not in the schema"),
        ({"expectedJson": "status: ok"}, "expected an object"),
        ({"expectedRoute": "SKILL_HTI"}, "did you mean SKILL_HIT"),
        ({"history": ["hello"]}, "is not a message"),
        ({"history": [{"role": "usr", "content": "a"}]}, "unknown role"),
        ({"turns": [{"approve": True}]}, "userInput: is missing"),
    ],
)
def test_a_bad_value_is_an_error_at_load(fields, message):
    with pytest.raises(UserError, match=message):
        parse_case({"userInput": "a"} | fields)
