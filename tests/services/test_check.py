import json
from pathlib import Path

CASES = """\
- {id: echo, input: Is the KETTLE in stock, expectedContains: kettle}
- {id: mock, input: a, mockDataId: GONE, expectedToolCalls: []}
- {id: judge, input: b}
- {id: twin, input: a, mockDataId: GONE, expectedToolCalls: []}
- {id: fine, input: c, mockDataId: HERE, expected_tool_call: find}
"""


def test_check_points_out_weak_cases(cli):
    Path("a.yaml").write_text(CASES)
    Path("mocks.json").write_text('{"HERE": {"mockResponse": {"find": 1}}}')
    done = cli("dataset", "check", "a.yaml", "--json")
    assert json.loads(done.stdout)["cases"][4] == {
        "id": "fine",
        "userInput": "c",
        "mockDataId": "HERE",
        "expectedToolCalls": [{"name": "find"}],
    }
    starts = [
        "line 1: echo: the keyword",
        "line 2: mock: no mock file",
        "line 3: judge: cannot be scored without a judge",
        "line 4: twin: no mock file",
        "line 4: twin: repeats the case mock",
    ]
    for line, start in zip(done.stderr.splitlines(), starts, strict=True):
        assert line.startswith(f"warning: a.yaml, {start}")


def test_a_missing_dataset_is_one_line(cli):
    assert cli("dataset", "check", "no.json", status=2).stderr == "error: no dataset at no.json\n"
