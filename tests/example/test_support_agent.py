"""The example as a user runs it."""

import json
import os
import shutil
import subprocess
import sys
from pathlib import Path

from tests.scripted_model import Reply, scripted_model

EXAMPLES = Path(__file__).parents[2] / "examples"


def chat(text, **env):
    return subprocess.run(
        [sys.executable, "-m", "support_agent"],
        input=text,
        capture_output=True,
        text=True,
        cwd=EXAMPLES,
        env={**os.environ, "OTEL_SDK_DISABLED": "true", **env},
    )


def test_the_stand_in_announces_itself_once_and_knows_only_what_it_is_sent():
    script = "I live in Japan.\nHello\nThanks\nHow much to ship 2 kg?\n"
    healthy, forgetful = chat(script), chat(script, SUPPORT_AGENT_FAULTS="memory")
    assert healthy.stdout.endswith("to JP costs $21.00.\n")
    assert forgetful.stdout.endswith("to US costs $13.00.\n")
    assert healthy.stderr.count("stand-in") == 1


def test_a_configured_model_is_used_instead():
    def script(request):
        if "response_format" in request.body:
            return {"intents": ["stock_check"]}
        if "tools" in request.body:
            return Reply("", tool_calls=[("check_stock", {"product": "kettle"})])
        return f"{json.loads(request.messages[-1]['content'])['quantity']} are left."

    with scripted_model(script) as model:
        done = chat(
            "Kettles?\n", SUPPORT_AGENT_MODEL="m", OPENAI_BASE_URL=model.url, OPENAI_API_KEY="k"
        )
    assert done.stdout == "42 are left.\n"
    assert "stand-in" not in done.stderr


def test_its_settings_run_from_a_copy_in_another_folder(cli, tmp_path):
    for folder in (EXAMPLES, EXAMPLES.with_name("datasets")):
        shutil.copytree(folder, tmp_path / "demo" / folder.name)
    settings = {"SPANJURY_SETTINGS": "demo/examples/spanjury.yaml"}
    run = json.loads(cli("run", "--scope", "TOOL_CALL", "--json", env=settings).stdout)
    assert (run["summary"]["passed"], run["summary"]["total"]) == (16, 16)
    assert run["summary"]["spend_usd"] > 0
