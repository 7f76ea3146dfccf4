"""The proxy between the real MCP client and server, over SSE and streamable HTTP."""

import asyncio
import json
import os
import subprocess
import sys
from contextlib import contextmanager
from pathlib import Path

import httpx2
import pytest
from mcp import Client
from mcp.client.sse import sse_client
from mcp.client.streamable_http import streamable_http_client
from mcp.shared.exceptions import MCPError

from spanjury_evaluator.replay.mocks.delivery import open_delivery
from tests.waiting import until

PROXY = [sys.executable, "-m", "spanjury_cli", "mcp-proxy", "--port", "0"]
DESK = [sys.executable, str(Path(__file__).with_name("desk_server.py"))]


@contextmanager
def started(*command, **env):
    """The URL that a server prints first, and its process."""
    options = {"stderr": subprocess.PIPE, "text": True, "env": os.environ | env}
    with subprocess.Popen(command, **options) as process:
        try:
            yield process.stderr.readline().split()[-1], process
        finally:
            process.kill()


async def whoami(url, key, **meta):
    headers = {"Authorization": f"Bearer {key}"}
    async with httpx2.AsyncClient(headers=headers, trust_env=False) as http:
        if url.endswith("/sse"):
            client = Client(sse_client(url, headers), mode="legacy")
        else:
            client = Client(streamable_http_client(url, http_client=http))
        async with client:
            try:
                await client.list_tools()
                return (await client.call_tool("whoami", meta=meta)).content[0].text
            except MCPError as error:
                return str(error)


@pytest.mark.parametrize("server", [("sse", "/sse"), ("sse", "/events"), ("streamable", "/mcp")])
def test_each_callers_key_and_meta_reach_the_server_and_are_not_kept(server, collector, store):
    env = {"OTEL_EXPORTER_OTLP_ENDPOINT": collector.http, "SPANJURY_MOCK_SECRET": "shared"}
    with (
        started(*DESK, *server) as (desk, _),
        started(*PROXY, "--record", "desk.json", desk, **env) as (url, proxy),
    ):
        sse = url.removesuffix("/mcp") + "/sse"

        async def main():
            return await asyncio.gather(
                whoami(sse, "pass-of-one", tenant={"id": 1}),
                whoami(url, "pass-of-two", tenant="二"),
                whoami(sse, "wrong-key"),
            )

        one, two, refused = asyncio.run(main())
        assert json.loads(one) == {"echo": "pass-of-one", "tenant": {"id": 1}}
        assert json.loads(two) == {"echo": "pass-of-two", "tenant": "二"}
        assert "HTTP 401" in refused
        calls = "SELECT count() FROM spans WHERE SpanName = 'tools/call whoami'"
        until(lambda: store.table(calls)[1][0][0] >= 2)
        page = httpx2.get(sse, headers={"Origin": "http://example.com"}, trust_env=False)
        assert page.status_code == 403
        proxy.terminate()
        kept = [proxy.stderr.read(), Path("desk.json").read_text()]
    kept.append(store.raw("SELECT * FROM otel_traces").decode())
    assert "whoami" in kept[1] and "pass-of" not in "".join(kept)


def test_a_case_is_mocked_over_sse(monkeypatch):
    monkeypatch.setenv("SPANJURY_MOCK_SECRET", "shared")
    key = "--header=Authorization: Bearer pass-of-proxy"
    with (
        started(*DESK, "sse", "/sse") as (desk, _),
        started(*PROXY, key, desk, OTEL_TRACES_EXPORTER="none") as (url, _),
    ):
        sse, spec = url.removesuffix("/mcp") + "/sse", {"whoami": "a mock"}

        async def main():
            real = await whoami(sse, "pass-of-caller")
            async with open_delivery([spec], proxies=[sse]) as delivery, delivery.case("c", spec):
                return real, await whoami(sse, "pass-of-caller")

        real, mocked = asyncio.run(main())
    assert (json.loads(real)["echo"], mocked) == ("pass-of-caller", "a mock")
