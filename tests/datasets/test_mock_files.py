import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from spanjury_collector.errors import UserError
from spanjury_evaluator.datasets.mock_files import load_mocks, parse_spec


def test_both_shapes_in_a_folder(tmp_path):
    (tmp_path / "cases.json").write_text("[]")
    (tmp_path / "mocks.json").write_text(
        '{"M1": {"description": "空", // a note\n "mockResponse": {"search": "[1]",}}}', "utf-8-sig"
    )
    (tmp_path / "shop.mocks.yaml").write_text(
        "7:\n  mock_response: {find: {error: none}}\n"
        "  tools:\n    find: {arguments: {id: A1}, error: down}\n"
    )
    assert load_mocks([tmp_path, tmp_path / "mocks.json"]) == {
        "M1": {"search": [{"response": "[1]"}]},
        "7": {
            "find": [{"arguments": {"id": "A1"}, "error": "down"}, {"response": {"error": "none"}}]
        },
    }


@pytest.mark.parametrize(
    ("entry", "message"),
    [
        ({"find": 1}, "needs `mockResponse` or `tools`"),
        ({"mockResponse": [1]}, "map a tool's name"),
        ({"tools": {"t": [{"args": {}, "response": 1}]}}, "t, rule 1: unknown key 'args'"),
        ({"tools": {"t": [{"response": 1, "error": "x"}]}}, "exactly one of"),
        ({"tools": {"t": [{"sequence": [{"response": 1}, 2]}]}}, "step 2"),
        ({"tools": {"t": [{"error": {"code": 1}}]}}, "must be text"),
    ],
)
def test_faults_name_the_file_and_the_mock(tmp_path, entry, message):
    (file := tmp_path / "mocks.json").write_text(json.dumps({"M1": entry}))
    with pytest.raises(UserError, match=f"mocks.json: M1: .*{message}"):
        load_mocks([file])


def test_an_id_cannot_mean_two_things(tmp_path):
    for name in "ab":
        (tmp_path / f"{name}.mocks.json").write_text(json.dumps({"M": {"mockResponse": {name: 1}}}))
    with pytest.raises(UserError, match=r"b\.mocks\.json: M: is also defined"):
        load_mocks([tmp_path])


def test_inline_mocks_are_rules_or_responses():
    found = parse_spec({"a": {"error": "down"}, "b": {"error": None, "rows": []}, "c": []})
    assert found == {
        "a": [{"error": "down"}],
        "b": [{"response": {"error": None, "rows": []}}],
        "c": [{"response": []}],
    }


keys = st.sampled_from(["response", "error", "sequence", "arguments", "x"])
values = st.recursive(
    st.none() | st.text(max_size=2), lambda v: st.lists(v) | st.dictionaries(keys, v), max_leaves=6
)


@given(values)
def test_any_inline_mock_is_refused_clearly_or_reads_the_same_twice(mock):
    try:
        spec = parse_spec({"tool": mock})
    except UserError as error:
        assert "tool" in str(error)
    else:
        assert parse_spec(spec) == spec
