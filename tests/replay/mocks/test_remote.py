import asyncio
import json
import os
import socket
import threading
from contextlib import contextmanager
from pathlib import Path
from wsgiref.simple_server import make_server

import httpx2
import pytest
import uvicorn
from opentelemetry import propagate
from starlette.applications import Starlette
from starlette.responses import PlainTextResponse
from starlette.routing import Route

import spanjury
from spanjury.middleware import AsgiMiddleware, WsgiMiddleware
from spanjury.mock_wire import ERROR_HEADER, HEADER, inline_ticket, sign
from spanjury.testing import capture
from spanjury_collector.errors import UserError
from spanjury_evaluator.replay.mocks.delivery import open_delivery

real_calls = []


@spanjury.tool
def refund():
    real_calls.append(True)
    return "REAL"


@pytest.fixture(autouse=True)
def secret(monkeypatch):
    monkeypatch.setenv("SPANJURY_MOCK_SECRET", "shared")
    real_calls.clear()


def starlette_agent():
    return Starlette(
        routes=[Route("/chat", lambda _: PlainTextResponse(refund()), methods=["POST"])]
    )


def wsgi_agent(environ, start_response):
    start_response("200 OK", [])
    yield refund().encode()


@contextmanager
def asgi(app):
    with socket.create_server(("127.0.0.1", 0)) as listener:
        server = uvicorn.Server(uvicorn.Config(app, log_config=None, loop="asyncio"))
        url = f"http://127.0.0.1:{listener.getsockname()[1]}/chat"
        (thread := threading.Thread(target=server.run, args=[[listener]])).start()
        try:
            yield url
        finally:
            server.should_exit = True
            thread.join()


@contextmanager
def wsgi(app):
    with make_server("127.0.0.1", 0, app) as server:
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        yield f"http://127.0.0.1:{server.server_port}/chat"
        server.shutdown()


@pytest.fixture(params=["asgi", "wsgi"])
def url(request):
    served = (
        asgi(AsgiMiddleware(starlette_agent()))
        if request.param == "asgi"
        else wsgi(WsgiMiddleware(wsgi_agent))
    )
    with served as address:
        yield address


def replay(url, *specs, turns=1):
    async def case(delivery, client, number, spec):
        async with delivery.case(f"s{number}", spec) as headers:
            return [(await client.post(url, headers=headers)).text for _ in range(turns)]

    async def main():
        mocked = [spec for spec in specs if spec is not None]
        async with open_delivery(mocked, agent_url=url) as delivery, httpx2.AsyncClient() as client:
            return await asyncio.gather(*(case(delivery, client, *n) for n in enumerate(specs)))

    return asyncio.run(main())


def test_small_large_and_sequenced_mocks_beside_a_real_case(url):
    large = os.urandom(200_000).hex()
    sequence = {"sequence": [{"response": "first"}, {"response": "second"}]}
    answers = replay(url, {"refund": "小"}, {"refund": large}, {"refund": sequence}, None, turns=2)
    assert answers == [["小"] * 2, [large] * 2, ["first", "second"], ["REAL"] * 2]
    assert len(real_calls) == 2


def test_a_request_joins_the_callers_trace_and_session(url):
    with capture() as captured:
        with spanjury.session("s1"), spanjury.turn():
            propagate.inject(headers := {})
        assert httpx2.post(url, headers=headers).text == "REAL"
    turn, tool = captured.spans
    assert (tool.parent.span_id, tool.attributes["session.id"]) == (turn.context.span_id, "s1")


def test_a_caller_without_the_secret_injects_nothing(url):
    ticket = inline_ticket({"refund": [{"response": "forged"}]})
    for header in (ticket, sign("guess", "use", ticket), sign("shared", "OPTIONS", ticket), ""):
        assert httpx2.post(url, headers={HEADER: header}).status_code == 403
    unknown = httpx2.post(url, headers={HEADER: sign("shared", "use", "held elsewhere")})
    assert "worker" in unknown.headers[ERROR_HEADER]
    assert not real_calls


def test_an_agent_that_has_not_opted_in_stops_the_run(monkeypatch):
    with monkeypatch.context() as patch:
        patch.delenv("SPANJURY_MOCK_SECRET")
        app = AsgiMiddleware(starlette_agent())
        with pytest.raises(UserError, match="set SPANJURY_MOCK_SECRET"):
            replay("unused", {})
    with asgi(app) as url, pytest.raises(UserError, match="mocks are off here"):
        replay(url, {"refund": 1})
    with asgi(starlette_agent()) as url, pytest.raises(UserError, match="does not take mocks"):
        replay(url, {"refund": 1})
    assert not real_calls


def test_a_run_from_the_command_line(cli, url):
    listen = {"protocols": {"http": {"endpoint": "127.0.0.1:0"}}}
    Path("otel-config.yaml").write_text(json.dumps({"receivers": {"otlp": listen}}))
    agent = {"target": url, "http": {"traced": False}}
    Path("spanjury.yaml").write_text(json.dumps({"agents": {"shop": agent}}))
    Path("mocks.json").write_text(json.dumps({"M": {"mockResponse": {"refund": "refunded"}}}))
    case = {"userInput": "money back", "mockDataId": "M", "expectedContains": ["refunded"]}
    Path("cases.json").write_text(json.dumps([case]))
    run = ("run", "--agent", "shop", "--dataset", "cases.json", "--json")
    assert json.loads(cli(*run).stdout)["summary"]["passed"] == 1
    assert "refuses mocks" in cli(*run, status=2, env={"SPANJURY_MOCK_SECRET": "other"}).stderr
    assert not real_calls
