"""The labels bind in a real run of the command, whatever a judge says."""

import json

import pytest
import yaml

from tests.scripted_model import Reply, scripted_model

AGENT = """
import json, subprocess, sys
import spanjury

@spanjury.tool
def wire(amount):
    return "sent"

def answer(text, history=(), attachments=(), user=None):
    if text == "child":
        subprocess.run([sys.executable, __file__], check=True)
    said = " ".join(message["content"] for message in history)
    return json.dumps({"text": text, "said": said, "user": user, "files": len(attachments)})

if __name__ == "__main__":
    wire(1)
"""
GIVEN = {"history": "user: I am ORD-1042", "arguments": {"user": "u7"}, "attachments": "a.png"}
CASES = {
    "given": (None, GIVEN | {"expectedJson": {"said": "I am ORD-1042", "user": "u7", "files": 1}}),
    "allowed": (None, {"forbiddenTools": "wire", "expectedAnyOf": ["hi", "bye"]}),
    "child": ("forbidden_tool", {"userInput": "child", "forbiddenTools": "wire"}),
    "any": ("missing_any_of", {"expectedAnyOf": ["bye"]}),
    "matches": ("no_match", {"expectedMatches": r"\d{4}"}),
    "json": ("wrong_field", {"expectedJson": {"user": "u7"}}),
    "schema": ("breaks_schema", {"expectedSchema": {"required": ["total"]}}),
}


@pytest.mark.parametrize("judged", [False, True], ids=["rules", "lenient judge"])
def test_each_label_decides_its_case(cli, tmp_path, judged):
    (tmp_path / "agent.py").write_text(AGENT)
    (tmp_path / "cases").mkdir()
    (tmp_path / "cases/a.png").write_bytes(b"png")
    cases = [{"id": id, "userInput": "hi"} | labels for id, (_, labels) in CASES.items()]
    (tmp_path / "cases/a.yaml").write_text(yaml.safe_dump(cases))
    with scripted_model(lambda _: Reply('{"reasoning": "Fine.", "passed": true}')) as model:
        judge = {"SPANJURY_JUDGE_MODEL": "m", "SPANJURY_JUDGE_BASE_URL": model.url}
        options = ("--agent", "agent.py:answer", "--dataset", "cases", "--json")
        done = cli("run", *options, env=judge if judged else None)
    for result in json.loads(done.stdout)["cases"]:
        kind = CASES[result["id"]][0]
        assert result["status"] == ("fail" if kind else "pass"), result["reason"]
        assert not kind or kind in [
            x["kind"] for x in (result["cause"], *result["verdicts"].values())
        ]
    assert any("earlier_messages" in request.text for request in model.requests) == judged
