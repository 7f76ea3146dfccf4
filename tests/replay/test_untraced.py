import json


def test_the_run_and_the_doctor_name_the_missing_instrumentor(cli, write):
    write("mistralai.py", "")  # as if installed
    agent = write("untraced.py", "import mistralai\ndef chat(text): return text")
    cases = write("cases.json", [{"userInput": "a", "expectedContains": ["a"]}] * 2)
    done = cli("run", "--agent", f"{agent}:chat", "--dataset", cases, "--json")
    assert done.stderr.count("install openinference-instrumentation-mistralai") == 1
    session = json.loads(done.stdout)["cases"][0]["session_id"]
    [checkup] = json.loads(cli("doctor", session, "--json").stdout)["agents"]
    advice = {finding["name"]: finding["add"] for finding in checkup["findings"]}
    assert advice["Tokens"].startswith("Install openinference-instrumentation-mistralai")
