import json
import re
from http.server import BaseHTTPRequestHandler, HTTPServer
from pathlib import Path
from threading import Thread

import pytest

from spanjury_collector.errors import UserError
from spanjury_collector.store import open_store
from spanjury_evaluator.services.runs.proving import ProofRequest, plan_proofs
from tests.scripted_model import Reply, scripted_model

HERE = Path(__file__).parent
RAN = Path("ran.txt")
CANCELLED = {
    "expectedToolCalls": [{"name": "cancel_order", "arguments": {"order_id": "W10001"}}],
    "ignoreTools": ["find_order"],
    "expectedContains": ["Done"],
}
BY_ITEM = {"userInput": "Cancel the kettle.", **CANCELLED}
BY_ID = {"userInput": "Cancel W10001.", **CANCELLED}
IN_TWO_TURNS = {
    "conversationChain": [
        {"userInput": "My order is W10001."},
        {"userInput": "Cancel it.", **CANCELLED},
    ]
}
RETURNS = {"userInput": "How long for returns?", "expectedContains": ["30 days"]}
MOCKS = {"mocks": {"cancel_order": {"cancelled": True}}}


def shop_model(request):
    last, orders = request.messages[-1], re.findall(r"W\d{5}", request.text)
    assert isinstance(last["content"], str)
    if "cancelled" in last["content"]:
        return "Fine." if "Never say done" in request.text else "Done."
    if "returns" in last["content"]:
        return next(iter(re.findall(r"\d+ days", request.text)), "See our terms.")
    if last["content"].startswith("My order"):
        return "Noted."
    if orders:
        return Reply(tool_calls=[(request.tools[1], {"order_id": orders[-1]})])
    if "kettle" in last["content"]:
        return Reply(tool_calls=[(request.tools[0], {"item": "kettle"})])
    return "Could you tell me your order number?"


def careless_model(request):
    reply = shop_model(request)
    is_call = isinstance(reply, Reply)
    return Reply(tool_calls=[(request.tools[1], {"order_id": "W90009"})]) if is_call else reply


@pytest.fixture
def model(monkeypatch):
    with scripted_model(shop_model) as server:
        monkeypatch.setenv("MODEL_URL", server.url)
        yield server


@pytest.fixture
def fail(replay, model, monkeypatch, request):
    """Run a case with these parts broken, after a healthy run if it `passed` before."""

    def run(agent, case, broken="", *, passed=False, script=shop_model, rules="Help."):
        agent = f"{HERE}/{agent}" if ":" in agent else f"{HERE}/agents.py:{agent}"
        case = {"id": request.node.name, **case}
        if passed:
            assert replay(agent, case).cases[0].status == "pass"
        monkeypatch.setenv("BROKEN", broken)
        monkeypatch.setenv("RULES", rules)
        model.script = script
        [result] = replay(agent, case).cases
        assert result.status == "fail"
        RAN.unlink(missing_ok=True)
        model.requests.clear()
        return result

    return run


def prove(**options):
    with open_store() as store:
        [result] = plan_proofs(store, ProofRequest(**options)).carry_out()
    assert options.get("real_tools") or not RAN.exists()
    return result


def counts(proof):
    return [(each.passed, each.trials) for each in (proof.corrected, proof.control)]


def test_dropped_history_is_put_back_and_the_proof_stays_with_the_run(fail, model, cli, tmp_path):
    failed = fail("decorated", IN_TWO_TURNS | MOCKS, "history")
    done = cli("prove", "latest", "--json", "--cassette", "proof.yaml", "--record")
    [proof] = json.loads(done.stdout)["cases"]
    assert (proof["id"], proof["result"]) == (failed.id, "confirmed")
    assert (proof["corrected"]["passed"], proof["control"]["passed"]) == (3, 0)
    assert re.search(r"about \d+ model calls", done.stderr)
    assert proof["model_calls"] == len(model.requests) == 8

    assert "Confirmed cause" in cli("prove", "latest", "--cassette", "proof.yaml").stdout
    assert len(model.requests) == 8

    Path("run.json").write_text(cli("runs", "export", "latest").stdout)
    elsewhere = {"SPANJURY_HOME": str(tmp_path / "elsewhere")}
    cli("runs", "import", "run.json", env=elsewhere)
    run = json.loads(cli("runs", "show", "--json", env=elsewhere).stdout)
    assert run["cases"][0]["cause"]["certainty"] == "confirmed"
    assert run["summary"]["issues"][0]["certainty"] == "confirmed"
    for command in (["runs", "show", "--case", failed.id], ["issues", "--run", "latest"]):
        assert "Confirmed by replay." in cli(*command).stdout


@pytest.mark.parametrize("agent", ["decorated", "plain_agent.py:answer"])
def test_a_tool_gets_its_passing_result_and_no_tool_runs(fail, agent):
    fail(agent, BY_ITEM, "lookup", passed=True)
    result = prove()
    assert (result.proof.result, counts(result.proof)) == ("confirmed", [(3, 3), (0, 2)])
    assert (result.cause.origin, result.cause.certainty) == ("tool", "confirmed")


def test_a_call_with_no_span_is_contrasted_after_the_model_call_that_asked_for_it(fail):
    result = fail("plain_agent.py:answer", BY_ID, passed=True, script=careless_model)
    step = next(s for s in result.trace.find() if s.span_id == result.contrast.span_id)
    assert (result.contrast.step, step.kind) == (1, "model")


def test_with_no_passing_play_a_tool_is_untestable_until_its_value_is_given(fail):
    fail("decorated", BY_ITEM, "lookup")
    result = prove()
    assert (result.proof.result, result.cause.certainty) == ("untestable", "inferred")
    right = '{"order_id": "W10001"}'
    unmocked = prove(value=right).proof
    assert unmocked.result == "confirmed"
    assert "A stand-in answered for cancel_order." in unmocked.evidence
    assert prove(value=right, real_tools=True).proof.result == "confirmed"
    assert set(RAN.read_text().split()) == {"cancel_order", "find_order"}
    RAN.unlink()
    wrong = prove(value='{"order_id": "W30003"}')
    assert (wrong.proof.result, wrong.cause.certainty) == ("refuted", "inferred")


def test_a_trial_that_loops_or_fails_on_a_placeholder_is_unscored(fail, model):
    fail("decorated", IN_TWO_TURNS, "history")
    assert "stopped after 16 model calls" in prove().proof.evidence
    model.script = lambda asked: "Odd." if "placeholder" in asked.text else shop_model(asked)
    proof = prove().proof
    assert (proof.result, proof.corrected.trials) == ("inconclusive", 0)
    assert "No result of cancel_order is recorded" in proof.evidence


def test_an_http_agent_that_takes_no_mocks_is_not_played(replay, model):
    asked = []

    class Agent(BaseHTTPRequestHandler):
        def do_POST(self):
            asked.append(self.rfile.read(int(self.headers["content-length"])))
            self.send_response(200)
            self.end_headers()
            self.wfile.write(b"No.")

    with HTTPServer(("127.0.0.1", 0), Agent) as server:
        Thread(target=server.serve_forever, daemon=True).start()
        target = {"target": f"http://127.0.0.1:{server.server_port}", "http": {"traced": False}}
        replay("shop", RETURNS, settings={"agents": {"shop": target}})
        proof = prove().proof
        assert (proof.result, len(asked)) == ("untestable", 1)
        assert "Nothing can stand in for" in proof.evidence
        assert prove(real_tools=True).proof.control.trials == len(asked) - 1 == 2
        server.shutdown()


def test_tools_that_nothing_can_replace_are_not_played(fail, model):
    fail(
        "with_lambdas",
        {
            "conversationChain": [
                {"userInput": "My order is W10001."},
                {"userInput": "Cancel it.", "expectedContains": ["Done"]},
            ]
        },
        "history",
    )
    proof = prove().proof
    assert proof.result == "untestable"
    assert "Nothing can stand in for cancel, find_item" in proof.evidence
    assert not model.requests


def test_a_tool_that_its_case_lets_through_does_not_run(fail):
    mocks = {"mocks": {"find_order": {"passthrough": True}, **MOCKS["mocks"]}}
    fail("decorated", BY_ITEM | mocks, "lookup", passed=True)
    assert prove().proof.result == "confirmed"


def test_the_labelled_call_is_forced_and_a_slip_is_flaky(fail, model):
    fail("decorated", BY_ID | MOCKS, script=careless_model)
    result = prove(trials=3)
    assert (result.proof.result, counts(result.proof)) == ("confirmed", [(3, 3), (0, 3)])
    model.script = shop_model
    result = prove()
    assert (result.proof.result, result.cause.certainty) == ("flaky", "inferred")


def test_a_refuted_cause_gives_way_to_the_next(fail):
    fail("decorated", BY_ID, passed=True, rules="Never say done.")
    result = prove()
    assert (result.cause.kind, result.cause.certainty) == ("changed_system_prompt", "confirmed")
    assert [cause.kind for cause in result.other_causes] == ["missing_content"]


def test_documents_are_corrected_in_the_prompt(fail):
    fail("with_documents", RETURNS | {"expectedDocumentIds": ["new"]}, "index", passed=True)
    assert prove().proof.result == "confirmed"


def test_new_documents_confirm_nothing_where_none_reaches_the_prompt(fail):
    fail("with_documents", RETURNS, "index prompt", passed=True)
    proof = prove().proof
    assert sorted(each.result for each in (proof, *proof.others)) == ["inconclusive", "refuted"]


@pytest.mark.parametrize(("broken", "module"), [("intent", "perception"), ("index", "retrieval")])
def test_a_marked_step_is_overridden(fail, broken, module):
    fail("without_a_model", RETURNS | {"expectedIntent": "returns"}, broken, passed=True)
    result = prove()
    assert (result.proof.result, result.cause.module) == ("confirmed", module)


def test_a_correction_that_did_not_apply_is_neither_a_pass_nor_a_failure(fail):
    fail("with_a_block", {"userInput": "Returns?", "expectedIntent": "returns"})
    proof = prove().proof
    assert (proof.result, proof.corrected.trials, proof.corrected.unscored) == (
        "inconclusive",
        0,
        2,
    )


def test_bad_requests_are_refused(fail):
    failed = fail("with_a_block", {"userInput": "Returns?", "expectedIntent": "returns"})
    for options, message in [
        ({"cases": ["nope"]}, "has no case 'nope'"),
        ({"step": "1234"}, "--step needs --value"),
        ({"cases": [failed.id], "value": "x", "step": "1234"}, "has no step 1234"),
        ({"record": True}, "--record needs --cassette"),
    ]:
        with pytest.raises(UserError, match=message):
            prove(**options)


def test_a_stored_prompt_is_asked_again_with_no_agent(fail, model, cli):
    session = fail("decorated", BY_ID, rules="Never say done.").session_id
    env = {"OPENAI_BASE_URL": model.url}
    asked = json.loads(cli("ask", session, "--json", "--times", 2, env=env).stdout)
    assert [each["content"] for each in (asked["recorded"], *asked["replies"])] == ["Fine."] * 3
    assert model.requests[0].tools == ["find_order", "cancel_order"]
    assert "Done." in cli("ask", session, "--replace", "Never=>Always", env=env).stdout
    assert "does not have" in cli("ask", session, "--replace", "x7=>y", env=env, status=2).stderr
    assert not RAN.exists()
