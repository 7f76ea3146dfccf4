import json

from tests.scripted_model import scripted_model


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


def test_the_doctor_names_the_setting_that_keeps_content_out(cli, write):
    code = (
        "import openai\ndef chat(text):\n    openai.chat.completions.create(model='m', messages=[])"
    )
    cases = write("cases.json", [{"userInput": "a"}])
    with scripted_model(lambda request: "hi") as model:
        env = {"OPENAI_BASE_URL": model.url, "OPENAI_API_KEY": "none", "SPANJURY_CONTENT": "false"}
        done = cli(
            "run",
            "--agent",
            f"{write('mute.py', code)}:chat",
            "--dataset",
            cases,
            "--json",
            env=env,
        )
    advice = cli("doctor", json.loads(done.stdout)["cases"][0]["session_id"], "--json").stdout
    assert "OTEL_INSTRUMENTATION_GENAI_CAPTURE_MESSAGE_CONTENT=span_only" in advice
    assert "SPANJURY_CONTENT" in advice
