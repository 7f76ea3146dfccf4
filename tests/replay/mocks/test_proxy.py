import asyncio
import contextvars
import json
import os
import socket
import subprocess
import sys
from pathlib import Path

import pytest
from mcp import Client, StdioServerParameters

import spanjury
from spanjury.testing import redirect
from spanjury_collector.errors import UserError
from spanjury_evaluator.replay.mocks.delivery import open_delivery
from spanjury_evaluator.traces.rebuild import read_traces

PROXY = [sys.executable, "-m", "spanjury_cli", "mcp-proxy"]


@pytest.fixture
def calls(tmp_path):
    (file := tmp_path / "calls").touch()
    return file


@pytest.fixture
def shop(calls):
    return ["--", sys.executable, str(Path(__file__).with_name("shop_server.py")), str(calls)]


def said(result):
    return result.content[0].text if result.is_error else result.structured_content["result"]


def test_a_recording_replays_over_stdio_with_no_server(tmp_path, shop, calls):
    async def ask(*options, mode, skus):
        quiet = {"OTEL_TRACES_EXPORTER": "none"}
        proxy = StdioServerParameters(command=PROXY[0], args=[*PROXY[1:], *options], env=quiet)
        async with Client(proxy, mode=mode) as client:
            (tool,) = (await client.list_tools()).tools
            assert tool.input_schema["required"] == ["sku"]
            arguments = [{"sku": sku, "password": "hunter2"} for sku in skus]
            return [said(await client.call_tool("stock", given)) for given in arguments]

    file, skus = tmp_path / "shop.mocks.json", ["a", "a", "gone", "书"]
    real = asyncio.run(ask("--record", str(file), *shop, mode="auto", skus=skus))
    assert real[:2] == [1, 2] and "no such item" in real[2]
    assert "hunter2" not in file.read_text()
    *replayed, new = asyncio.run(ask("--replay", str(file), mode="legacy", skus=[*skus, "new"]))
    assert replayed == real
    assert "no mock of stock matches" in new
    assert calls.read_text().split() == skus


@pytest.fixture
def url(collector, shop, monkeypatch):
    monkeypatch.setenv("SPANJURY_MOCK_SECRET", "shared")
    env = {**os.environ, "OTEL_EXPORTER_OTLP_ENDPOINT": collector.http}
    command = [*PROXY, "--port", "0", *shop]
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True, env=env) as process:
        try:
            yield process.stderr.readline().split()[-1]
        finally:
            process.terminate()


def test_a_run_gives_each_case_its_mocks_and_gets_its_spans(url, store, calls):
    specs = {"one": {"stock": 11}, "two": {"stock": "22"}, "real": None}

    async def case(delivery, client, name):
        with spanjury.session(name):
            async with delivery.case(name, specs[name]), spanjury.turn(input="q"):
                return said(await client.call_tool("stock", {"sku": name}))

    async def main():
        async with open_delivery([specs["one"]], proxies=[url]) as delivery, Client(url) as client:
            assert (await client.read_resource("shop://hours")).contents[0].text == "9 to 5"
            assert await asyncio.gather(*(case(delivery, client, n) for n in specs)) == [11, 22, 1]
            assert delivery.proxied_calls == {"one": 1, "two": 1, "real": 1}
            assert "outside any open case" in said(await client.call_tool("stock", {"sku": "late"}))

            # An agent that passes no context on can be mocked one case at a time, and no more.
            def lost_call():
                call = client.call_tool("stock", {"sku": "lost"})
                return asyncio.create_task(call, context=contextvars.Context())

            async with delivery.case("alone", specs["one"]):
                assert said(await lost_call()) == 11
                with pytest.raises(UserError, match="stock was called without"):
                    async with delivery.case("second", specs["two"]):
                        await lost_call()

    with redirect(store.ingest):
        asyncio.run(main())
    assert calls.read_text().split() == ["real"]
    traces = read_traces(store, list(specs))
    found = [(c.arguments, c.result, c.mocked) for name in specs for c in traces[name].tool_calls]
    assert found == [
        ({"sku": "one"}, "11", True),
        ({"sku": "two"}, "22", True),
        ({"sku": "real"}, "1", False),
    ]


def test_a_python_agent_behind_the_proxy_from_the_command_line(url, cli, calls):
    listen = {"protocols": {"http": {"endpoint": "127.0.0.1:0"}}}
    Path("otel-config.yaml").write_text(json.dumps({"receivers": {"otlp": listen}}))
    Path("agent.py").write_text(
        "from mcp import Client\n"
        "async def reply(text):\n"
        f"    async with Client({url!r}) as client:\n"
        "        return (await client.call_tool('stock', {'sku': text})).content[0].text\n"
    )
    cases = [
        {
            "userInput": sku,
            "mocks": {"stock": count},
            "expectedContains": [str(count)],
            "expectedToolCalls": [{"name": "stock", "arguments": {"sku": sku}}],
        }
        for sku, count in {"a": 71, "b": 72, "c": 73}.items()
    ]
    Path("cases.json").write_text(json.dumps(cases))
    run = ("run", "--agent", "agent.py:reply", "--dataset", "cases.json", "--json")
    assert json.loads(cli(*run, "--mcp-proxy", url).stdout)["summary"]["passed"] == 3
    assert "cannot stand in for stock" in cli(*run, status=2).stderr
    Path("cases.json").write_text(json.dumps([{"userInput": "a", "expectedContains": ["1"]}]))
    assert "give the run --mcp-proxy" in cli(*run, status=2).stderr
    assert not calls.read_text()


def test_bad_set_ups_give_one_line(cli, tmp_path):
    (file := tmp_path / "mocks.json").write_text(json.dumps({"M": {"mockResponse": {"t": 1}}}))
    with socket.create_server(("127.0.0.1", 0)) as taken:
        for arguments, message in [
            ([], "name the MCP server"),
            (["--", tmp_path / "absent"], "cannot connect to the MCP server"),
            (["--replay", file, "--mock", "X"], "has no mock 'X'"),
            (["--replay", file, "--port", taken.getsockname()[1]], "cannot listen on port"),
        ]:
            done = cli("mcp-proxy", *arguments, status=2, env={"OTEL_TRACES_EXPORTER": "none"})
            assert message in done.stderr and done.stderr.count("\n") == 1
