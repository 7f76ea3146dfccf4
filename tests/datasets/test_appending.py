from concurrent.futures import ThreadPoolExecutor

import pytest

from spanjury_collector.errors import UserError
from spanjury_evaluator.datasets.appending import append_cases
from spanjury_evaluator.datasets.files import load_cases
from spanjury_evaluator.datasets.parsing import parse_case

NEW = parse_case({"id": "new", "input": '=退款, "no"\n1.10', "expectedContains": ["0042"]})


def keeps_every_byte(before, after):
    remaining = iter(after)
    return all(byte in remaining for byte in before)


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "gbk"])
@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("a.json", '[{"input":"退货要几天，运费由谁承担"}]'),
        ("a.json", '[\r\n\t{"input": "退货要几天，运费由谁承担"} // last ]\r\n] // end ]\r\n'),
        ("a.json", '{"cases": [\n    {input: "退货要几天，运费由谁承担"}, /* , */\n]}'),
        ("a.json", '[{“input”: “退货"要"几天，运费由谁承担”}]'),
        ("a.jsonl", '{"input": "退货要几天，运费由谁承担"}'),
        ("a.yaml", "# mine\ncases:\n    - input: 退货要几天，运费由谁承担  # why\n"),
        ("a.csv", "Title\r\n问题;_owner;ID;期望包含\r\n退货要几天，运费由谁承担;me;1;"),
    ],
)
def test_the_file_stays_as_it_was_written(tmp_path, name, text, encoding):
    (path := tmp_path / name).write_bytes(before := text.encode(encoding))
    old = load_cases([path])
    append_cases(path, [NEW])
    assert load_cases([path]) == [*old, NEW]
    assert keeps_every_byte(before, path.read_bytes())
    assert list(tmp_path.iterdir()) == [path]


@pytest.mark.parametrize("suffix", [".json", ".jsonl", ".yaml", ".csv", ".tsv"])
def test_a_new_file_and_a_retry(tmp_path, suffix):
    path = tmp_path / "new" / f"cases{suffix}"
    same_id = parse_case({"id": "new", "input": "other"})
    placed = append_cases(path, [NEW]) + append_cases(path, [same_id])
    assert append_cases(path, [NEW, same_id]) == placed == load_cases([path])
    assert placed[1].id.startswith("new-")


def test_a_formula_stays_text_in_a_table(tmp_path):
    append_cases(tmp_path / "a.csv", [parse_case({"id": "x", "input": "=1+1"})])
    assert (tmp_path / "a.csv").read_text("utf-8-sig") == "id,userInput\nx, =1+1\n"


@pytest.mark.parametrize(
    ("name", "text", "message"),
    [
        ("a.json", '{"input": "a", "keywords": ["k"]}', "without rewriting"),
        ("a.json", '[{"input": ', "not valid JSON"),
        ("a.yaml", "[{input: a}]", "without rewriting"),
        ("a.csv", "id,input\n1,a\n", "no column for expectedContains"),
        ("a.xlsx", "", "added only to"),
        ("mocks.json", "{}", "not a case file"),
    ],
)
def test_a_file_that_cannot_take_the_case_is_untouched(tmp_path, name, text, message):
    (path := tmp_path / name).write_text(text)
    with pytest.raises(UserError, match=message):
        append_cases(path, [NEW])
    assert path.read_text() == text
    assert list(tmp_path.iterdir()) == [path]


def test_writers_at_once_lose_nothing_and_links_and_modes_stay(tmp_path):
    (real := tmp_path / "real.json").write_text("[]")
    real.chmod(0o600)
    (link := tmp_path / "link.json").symlink_to(real)
    with ThreadPoolExecutor(8) as pool:
        list(pool.map(lambda n: append_cases(link, [parse_case({"input": n})]), range(8)))
    assert sorted(case.user_input for case in load_cases([real])) == list("01234567")
    assert link.is_symlink()
    assert real.stat().st_mode & 0o777 == 0o600
