"""Record real instrumentors against a scripted local model, into recordings/.

Run `python -m tests.traces.record [NAME...]` in an environment of its own that has:

    openai 3.77  openai-agents 0.30  pydantic-ai-slim[openai,mcp] 2.85  mcp 2.4  langgraph
    langchain-openai  opentelemetry-sdk  opentelemetry-exporter-otlp-proto-common
    opentelemetry-instrumentation-genai-openai 1.3b0  openinference-instrumentation-openai 0.1.81
    openinference-instrumentation-openai-agents 2.6  openinference-instrumentation-langchain
    litellm 1.116 (it needs opentelemetry-sdk 1.37)  openinference-instrumentation-litellm
"""

import asyncio
import json
import os
import re
import subprocess
import sys
import threading
from contextlib import suppress
from functools import partial
from http.server import BaseHTTPRequestHandler, HTTPServer
from pathlib import Path
from typing import TypedDict

from opentelemetry import trace
from opentelemetry.exporter.otlp.proto.common.trace_encoder import encode_spans
from opentelemetry.sdk.resources import Resource
from opentelemetry.sdk.trace import TracerProvider
from opentelemetry.sdk.trace.export import SimpleSpanProcessor
from opentelemetry.sdk.trace.export.in_memory_span_exporter import InMemorySpanExporter

from tests.scripted_model import Reply, error, scripted_model

STOCK = ("check_stock", {"sku": "K-7"})
RESERVE = ("reserve", {"sku": "K-7", "units": 9})


def otel():
    from opentelemetry.instrumentation.genai.openai import OpenAIInstrumentor

    OpenAIInstrumentor().instrument()


def openinference():
    from openinference.instrumentation.openai import OpenAIInstrumentor

    OpenAIInstrumentor().instrument()


def request():
    """The span that a web framework would open."""
    return trace.get_tracer("app").start_as_current_span(
        "POST /chat", attributes={"session.id": sys.argv[1]}
    )


def replies(*script):
    return scripted_model(lambda asked: script[asked.number])


def client(url, kind="OpenAI"):
    import openai

    return getattr(openai, kind)(base_url=url, api_key="none", max_retries=0)


class ResponsesApi(BaseHTTPRequestHandler):
    def do_POST(self):
        body = json.loads(self.rfile.read(int(self.headers["content-length"])))
        last = body["input"][-1] if isinstance(body["input"], list) else {}
        if last.get("role") == "user":
            arguments = json.dumps(STOCK[1])
            item = {
                "type": "function_call",
                "call_id": "c1",
                "name": STOCK[0],
                "arguments": arguments,
            }
        else:
            text = {
                "type": "output_text",
                "text": "还有 4 件。" if last else "Bye.",
                "annotations": [],
            }
            item = {"type": "message", "role": "assistant", "content": [text]}
        thought = {
            "type": "reasoning",
            "id": "r",
            "summary": [{"type": "summary_text", "text": "hm"}],
        }
        usage = {
            "input_tokens": 100,
            "output_tokens": 20,
            "total_tokens": 120,
            "input_tokens_details": {"cached_tokens": 30},
            "output_tokens_details": {"reasoning_tokens": 5},
        }
        output = [thought, {"id": "item", "status": "completed", **item}]
        reply = {"id": "resp", "object": "response", "created_at": 1, "status": "completed"}
        data = json.dumps({**reply, "model": "m", "output": output, "usage": usage}).encode()
        self.send_response_only(200)
        self.send_header("content-type", "application/json")
        self.end_headers()
        self.wfile.write(data)


def responses(instrument):
    instrument()
    server = HTTPServer(("127.0.0.1", 0), ResponsesApi)
    threading.Thread(target=server.serve_forever, daemon=True).start()
    create = client(f"http://127.0.0.1:{server.server_port}/v1").responses.create
    ask = partial(create, model="m", instructions="Be brief.")
    with request():
        image = {"type": "input_image", "image_url": "data:image/png;base64,AAAA"}
        items = [
            {"role": "user", "content": [{"type": "input_text", "text": "K-7 还有吗？"}, image]}
        ]
        items += [item.model_dump(exclude_none=True) for item in ask(input=items).output]
        items.append({"type": "function_call_output", "call_id": "c1", "output": "4"})
        answer = ask(input=items)
    with request():
        ask(input="Thanks", previous_response_id=answer.id)


def failures(instrument):
    import openai

    instrument()
    with replies(error(500, "overloaded"), Reply("Hello."), error(429, "slow down")) as model:
        ask = partial(client(model.url).chat.completions.create, model="m")
        with request():
            with suppress(openai.APIError):
                ask(messages=[{"role": "user", "content": "Hi"}])
            ask(messages=[{"role": "user", "content": "Hi"}])
        with suppress(openai.APIError), request():
            ask(messages=[{"role": "user", "content": "Again"}])


def long_history():
    openinference()
    history = [
        {"role": role, "content": f"{role} {n}"}
        for n in range(45)
        for role in ("user", "assistant")
    ]
    with replies(Reply("Still here.", cached_tokens=3)) as model, request():
        messages = [*history, {"role": "user", "content": "Are you there?"}]
        client(model.url).chat.completions.create(model="m", messages=messages)


def warehouse(server):
    @server.tool()
    def check_stock(sku: str) -> str:
        return "4"

    @server.tool()
    def reserve(sku: str, units: int) -> str:
        raise ValueError("only 4 left")

    return server


WAREHOUSE_SCRIPT = (Reply(tool_calls=[STOCK, RESERVE]), Reply("Only 4 are left."))


async def mcp_client():
    from mcp import Client
    from mcp.server import MCPServer

    otel()
    with replies(*WAREHOUSE_SCRIPT) as model:
        ask = partial(client(model.url).chat.completions.create, model="m")
        with request():
            async with Client(warehouse(MCPServer("warehouse")), mode="legacy") as tools:
                messages = [{"role": "user", "content": "Reserve 9 of K-7"}]
                message = ask(messages=messages).choices[0].message
                messages.append(message.model_dump(exclude_none=True))
                for call in message.tool_calls:
                    done = await tools.call_tool(
                        call.function.name, json.loads(call.function.arguments)
                    )
                    text = done.content[0].text
                    messages.append({"role": "tool", "tool_call_id": call.id, "content": text})
                ask(messages=messages)


async def mcp_pydantic_ai():
    from fastmcp import FastMCP
    from pydantic_ai import Agent
    from pydantic_ai.mcp import MCPToolset
    from pydantic_ai.models.openai import OpenAIChatModel
    from pydantic_ai.providers.openai import OpenAIProvider

    Agent.instrument_all()
    with replies(*WAREHOUSE_SCRIPT) as model:
        chat = OpenAIChatModel("m", provider=OpenAIProvider(base_url=model.url, api_key="none"))
        agent = Agent(chat, name="clerk", toolsets=[MCPToolset(warehouse(FastMCP("warehouse")))])
        await agent.run("Reserve 9 of K-7", conversation_id=sys.argv[1])


async def handoff():
    from agents import Agent, OpenAIChatCompletionsModel, Runner, function_tool
    from openinference.instrumentation import using_session
    from openinference.instrumentation.openai_agents import OpenAIAgentsInstrumentor

    OpenAIAgentsInstrumentor().instrument()  # replaces the SDK's own exporter

    @function_tool
    def check_stock(sku: str) -> str:
        return "4"

    script = (
        Reply(tool_calls=[("transfer_to_clerk", {})]),
        Reply(tool_calls=[STOCK]),
        Reply(tool_calls=[("translate", {"input": "4 are left."})]),
        Reply("还有 4 件。"),
        Reply("K-7 还有 4 件。"),
    )
    with replies(*script) as model, using_session(sys.argv[1]):
        chat = OpenAIChatCompletionsModel("m", client(model.url, "AsyncOpenAI"))
        translate = Agent(name="translator", model=chat).as_tool("translate", "Translate")
        clerk = Agent(name="clerk", model=chat, tools=[check_stock, translate])
        await Runner.run(Agent(name="triage", model=chat, handoffs=[clerk]), "K-7 还有吗？")


async def handoff_loop():
    from agents import Agent, MaxTurnsExceeded, OpenAIChatCompletionsModel, Runner
    from openinference.instrumentation import using_session
    from openinference.instrumentation.openai_agents import OpenAIAgentsInstrumentor

    OpenAIAgentsInstrumentor().instrument()  # replaces the SDK's own exporter
    script = [Reply("One moment.", [(f"transfer_to_{name}", {})]) for name in ("clerk", "triage")]
    with replies(*script * 2) as model, using_session(sys.argv[1]):
        chat = OpenAIChatCompletionsModel("m", client(model.url, "AsyncOpenAI"))
        triage = Agent(name="triage", model=chat)
        triage.handoffs = [Agent(name="clerk", model=chat, handoffs=[triage])]
        with suppress(MaxTurnsExceeded):
            await Runner.run(triage, "Is K-7 in stock?", max_turns=3)


def graph_approval():
    """One agent hands off to another, whose tool waits for the user's approval."""
    from langchain_core.tools import tool
    from langchain_openai import ChatOpenAI
    from langgraph.checkpoint.memory import InMemorySaver
    from langgraph.graph import START, MessagesState, StateGraph
    from langgraph.prebuilt import create_react_agent
    from langgraph.types import Command, interrupt
    from openinference.instrumentation.langchain import LangChainInstrumentor

    LangChainInstrumentor().instrument()

    @tool
    def ask_clerk() -> Command:
        """Let the clerk take over."""
        return Command(goto="clerk", graph=Command.PARENT)

    @tool
    def reserve(sku: str, units: int) -> str:
        """Set units aside."""
        return "reserved" if interrupt(f"Reserve {units}?") else "refused"

    script = Reply(tool_calls=[("ask_clerk", {})]), Reply(tool_calls=[RESERVE]), "9 are reserved."
    with replies(*script) as model:
        chat = ChatOpenAI(model="m", base_url=model.url, api_key="none", temperature=0)
        builder = StateGraph(MessagesState).add_edge(START, "triage")
        for name, action in {"triage": ask_clerk, "clerk": reserve}.items():
            builder.add_node(create_react_agent(chat, [action], name=name, prompt=f"Be {name}."))
        agent = builder.compile(checkpointer=InMemorySaver())
        thread = {"configurable": {"thread_id": sys.argv[1]}}
        agent.invoke({"messages": [("user", "Reserve 9 of K-7")]}, thread)
        agent.invoke(Command(resume=True), thread)


def graph():
    from langchain_core.tools import tool
    from langchain_openai import ChatOpenAI
    from langgraph.graph import START, StateGraph
    from openinference.instrumentation.langchain import LangChainInstrumentor

    LangChainInstrumentor().instrument()
    openinference()  # its spans land beside LangChain's, not under them

    class State(TypedDict, total=False):
        question: str
        intent: str
        docs: list[str]
        answer: str

    @tool
    def check_stock(sku: str) -> str:
        """Count the units in stock."""
        return "4"

    with replies("stock", "4 are left.", "policy", "Within 7 days.") as model:
        chat = ChatOpenAI(model="m", base_url=model.url, api_key="none")
        steps = {
            "classify": lambda s: {"intent": chat.invoke(f"Classify: {s['question']}").content},
            "stock": lambda s: {"docs": [check_stock.invoke(STOCK[1])]},
            "policy": lambda s: {"docs": ["Returns are taken for 7 days."]},
            "write": lambda s: {"answer": chat.invoke(f"{s['docs']} {s['question']}").content},
        }
        builder = StateGraph(State)
        for name, step in steps.items():
            builder.add_node(name, step)
        builder.add_edge(START, "classify").add_edge("stock", "write").add_edge("policy", "write")
        agent = builder.add_conditional_edges("classify", lambda s: s["intent"]).compile()
        for question in ("Is K-7 in stock?", "Can I return it?"):
            with request():
                agent.invoke({"question": question})


def litellm_calls(tracing):
    """Three turns: a plain call and an async one, two streamed ones, and one from the cache."""
    os.environ["LITELLM_LOCAL_MODEL_COST_MAP"] = "True"
    os.environ["USE_OTEL_LITELLM_REQUEST_SPAN"] = "true"
    import litellm

    litellm.telemetry = False
    if tracing == "openinference":
        from openinference.instrumentation.litellm import LiteLLMInstrumentor

        LiteLLMInstrumentor().instrument()
    else:
        from litellm.integrations.opentelemetry import OpenTelemetry
        from litellm.integrations.otel.logger import OpenTelemetryV2

        logger = OpenTelemetryV2 if tracing == "v2" else OpenTelemetry
        litellm.callbacks = [logger(tracer_provider=trace.get_tracer_provider())]
    litellm.cache = litellm.Cache()
    script = (
        Reply(tool_calls=[STOCK], input_tokens=100, output_tokens=11),
        Reply("还有 4 件。", input_tokens=200, output_tokens=12, cached_tokens=64),
        Reply(tool_calls=[RESERVE], input_tokens=300, output_tokens=13),
        Reply("Only 4 are left.", input_tokens=400, output_tokens=14),
    )

    def answered(call, result):
        asked = {"role": "assistant", "tool_calls": [call.model_dump()]}
        return [asked, {"role": "tool", "tool_call_id": call.id, "content": result}]

    async def talk(url):
        to = {"model": "openai/gpt-4o", "api_base": url, "api_key": "none"}
        streamed = {"stream": True, "stream_options": {"include_usage": True}, **to}
        messages = [{"role": "user", "content": "K-7 还有货吗？"}]
        with request():
            reply = litellm.completion(messages=messages, **to).choices[0].message
            first = messages = messages + answered(reply.tool_calls[0], "4")
            reply = (await litellm.acompletion(messages=messages, **to)).choices[0].message
            await asyncio.sleep(1)  # LiteLLM writes its spans in the background.
        said = {"role": "assistant", "content": reply.content}
        messages = [*messages, said, {"role": "user", "content": "Reserve 9."}]
        with request() as span:
            # A sync stream is logged on another thread, which does not know the current span.
            parent = {"litellm_parent_otel_span": span} if tracing == "v1" else {}
            chunks = list(litellm.completion(messages=messages, metadata=parent, **streamed))
            call = litellm.stream_chunk_builder(chunks).choices[0].message.tool_calls[0]
            messages = messages + answered(call, "refused")
            _ = [chunk async for chunk in await litellm.acompletion(messages=messages, **streamed)]
            await asyncio.sleep(1)
        with request():
            await litellm.acompletion(messages=first, **to)
            await asyncio.sleep(1)

    with replies(*script) as model:
        asyncio.run(talk(model.url))


RECORDINGS = {
    **{f"litellm-{way}": partial(litellm_calls, way) for way in ("v1", "v2", "openinference")},
    "responses-otel": partial(responses, otel),
    "responses-openinference": partial(responses, openinference),
    "failures-otel": partial(failures, otel),
    "failures-openinference": partial(failures, openinference),
    "long-history": long_history,
    "mcp-client": lambda: asyncio.run(mcp_client()),
    "mcp-pydantic-ai": lambda: asyncio.run(mcp_pydantic_ai()),
    "handoff": lambda: asyncio.run(handoff()),
    "handoff-loop": lambda: asyncio.run(handoff_loop()),
    "graph": graph,
    "graph-approval": graph_approval,
}


def without_paths(message):
    """Tracebacks name files on the machine that made the recording."""
    for field, value in message.ListFields():
        if isinstance(value, str):
            setattr(message, field.name, re.sub(r'File "[^"]*/', 'File "', value))
        elif field.message_type:
            for part in value if field.is_repeated else [value]:
                without_paths(part)


def record(name):
    os.environ["OTEL_INSTRUMENTATION_GENAI_CAPTURE_MESSAGE_CONTENT"] = "span_only"
    os.environ["FASTMCP_CHECK_FOR_UPDATES"] = "off"
    os.environ["LANGSMITH_TRACING"] = "false"
    provider = TracerProvider(resource=Resource({"service.name": "shop"}))
    provider.add_span_processor(SimpleSpanProcessor(exporter := InMemorySpanExporter()))
    trace.set_tracer_provider(provider)
    RECORDINGS[name]()
    without_paths(spans := encode_spans(exporter.get_finished_spans()))
    file = Path(__file__).with_name("recordings") / f"{name}.traces.pb"
    file.write_bytes(spans.SerializeToString())


if __name__ == "__main__":
    if len(sys.argv) == 2:
        record(sys.argv[1])
    else:  # instrumentors patch their process, so each recording has its own
        for each in sys.argv[1:] or RECORDINGS:
            subprocess.run([sys.executable, "-m", __spec__.name, each], check=True)
