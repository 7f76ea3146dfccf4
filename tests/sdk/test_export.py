import gzip
import re
import socket
import sys
import tomllib
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st
from opentelemetry import trace
from opentelemetry.exporter.otlp.proto.common.trace_encoder import encode_spans
from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceRequest
from opentelemetry.sdk.trace import TracerProvider

import spanjury
from spanjury.testing import capture, redirect

KEY = "sk-" + "a1B2" * 6
scalars = st.text("ab中\0") | st.booleans() | st.integers(-(2**63), 2**63 - 1) | st.floats(0, 1)
names = st.text("xyz", min_size=1)
attributes = st.dictionaries(names, scalars | st.lists(scalars) | st.dictionaries(names, scalars))


def spans_in(requests):
    return [
        span
        for request in requests
        for resource in ExportTraceServiceRequest.FromString(request).resource_spans
        for scope in resource.scope_spans
        for span in scope.spans
    ]


@given(attributes, st.sampled_from(trace.SpanKind))
def test_spans_are_encoded_as_the_stock_exporter_does(attributes, kind):
    sent, tracer = [], trace.get_tracer("t", "1")
    sending = redirect(lambda _, request: sent.append(request))
    with sending, tracer.start_as_current_span("parent") as parent:
        link = trace.Link(parent.get_span_context(), attributes)
        child = tracer.start_span("child", kind=kind, attributes=attributes, links=[link])
        child.add_event("event", attributes)
        child.set_status(trace.StatusCode.ERROR, "why")
        child.end()
    ours, stock = spans_in(sent), spans_in([encode_spans([child, parent]).SerializeToString()])
    for span in ours + stock:
        for flagged in (span, *span.links):
            flagged.flags &= 0x300
    assert ours == stock


def test_a_redirect_drops_nothing_and_keeps_requests_small():
    sent = []
    call = spanjury.tool(lambda size: "x" * size)
    with redirect(lambda _, request: sent.append(request)):
        for size in [1] * 25 + [8 << 20] * 2 + [1] * 25:
            call(size)
    assert len(spans_in(sent)) == 52
    assert max(map(len, sent)) < 9 << 20


def test_flush_says_when_spans_were_lost():
    def refuse(*_):
        raise OSError("full")

    with redirect(refuse):
        spanjury.tool(lambda: None)()
        assert spanjury.flush() is False


def test_a_provider_that_the_agent_makes_is_captured_too():
    with capture() as captured:
        TracerProvider().get_tracer("own").start_span("own").end()
    assert [span.name for span in captured.spans] == ["own"]


def test_an_existing_provider_is_joined_and_its_exporter_gets_masked_spans(program, sink):
    done = program(f"""
        from opentelemetry import trace
        from opentelemetry.sdk.trace import TracerProvider, export
        import spanjury
        provider = TracerProvider()
        provider.add_span_processor(export.SimpleSpanProcessor(export.ConsoleSpanExporter()))
        trace.set_tracer_provider(provider)
        spanjury.init()
        spanjury.init()
        many = {{f"m.{{n}}": "{KEY}" for n in range(400)}}
        with spanjury.session("s"):
            trace.get_tracer("app").start_span("app", attributes=many).end()
    """)
    assert "[masked]" in done.stdout and KEY not in done.stdout and not done.stderr
    assert [(span.name, len(span.attributes)) for span in sink.spans] == [("app", 402)]


def test_every_span_of_every_kind_of_child_process_arrives_once(program, sink):
    program("""
        import multiprocessing, os, spanjury
        spanjury.init()

        def work(name):
            with spanjury.planning(name):
                pass

        if __name__ == "__main__":
            work("sent")
            spanjury.flush()
            work("queued")
            for n in range(4):
                if os.fork() == 0:
                    work(f"fork{n}")
                    os._exit(0)
            for _ in range(4):
                os.wait()
            with multiprocessing.get_context("fork").Pool(2) as pool:
                pool.map(work, ["pool0", "pool1", "pool2"])
            child = multiprocessing.get_context("spawn").Process(target=work, args=["spawned"])
            child.start()
            child.join()
            work("last")
    """)
    expected = "fork0 fork1 fork2 fork3 last pool0 pool1 pool2 queued sent spawned"
    assert sorted(span.name for span in sink.spans) == expected.split()
    assert len({span.span_id for span in sink.spans}) == 11


def test_a_silent_collector_does_not_hang_the_exit(program):
    with socket.create_server(("127.0.0.1", 0)) as silent:
        done = program(
            """
            import spanjury
            spanjury.init()
            for _ in range(3):
                spanjury.tool(lambda: None)()
            """,
            OTEL_EXPORTER_OTLP_ENDPOINT=f"http://127.0.0.1:{silent.getsockname()[1]}",
            OTEL_EXPORTER_OTLP_TIMEOUT="100000",
        )
    assert done.stderr == "spanjury: 3 spans were not sent; is the collector up?\n"


def test_otel_variables_and_content_off(program, sink):
    program(
        """
        import spanjury
        spanjury.init()
        with spanjury.session("s1"), spanjury.turn(input="private") as turn:
            spanjury.memory(lambda: "private")()
            spanjury.perception(lambda: "refund")()
            try:
                spanjury.tool("find")(lambda q: {}[q])("private")
            except KeyError:
                turn.record("private")
        """,
        SPANJURY_CONTENT="false",
        OTEL_SERVICE_NAME="shop",
        OTEL_EXPORTER_OTLP_HEADERS="authorization=Bearer%20t",
        OTEL_EXPORTER_OTLP_COMPRESSION="gzip",
    )
    assert {headers["authorization"] for _, headers, _ in sink.requests} == {"Bearer t"}
    sent = b"".join(gzip.decompress(body) for *_, body in sink.requests)
    assert b"private" not in sent
    assert all(word in sent for word in (b"shop", b"s1", b"refund", b"find", b"KeyError"))


@pytest.mark.parametrize(
    ("call", "env", "message"),
    [
        ("init(mask=['('])", {}, "tracing is off"),
        ("init()", {"SPANJURY_MASK": "emial"}, "tracing is off"),
        ("init()", {"OTEL_SDK_DISABLED": "true"}, ""),
    ],
)
def test_bad_settings_export_nothing_and_raise_nothing(program, sink, call, env, message):
    source = f"import spanjury; spanjury.{call}; print(spanjury.tool(abs)(-1), spanjury.flush())"
    done = program(source, **env)
    assert (done.stdout, sink.requests) == ("1 True\n", [])
    assert message in done.stderr


def test_imports_are_light(program):
    done = program("""
        import sys, spanjury.attributes, spanjury.masking, spanjury.values
        assert "opentelemetry" not in sys.modules
        import spanjury.middleware, spanjury.testing
        spanjury.init()
        spanjury.turn(str)("hi")
        print(*{name.partition(".")[0] for name in sys.modules})
    """)
    heavy = r"chdb|clickhouse|streamlit|pandas|pydantic|openai|grpc|spanjury_"
    assert not re.search(heavy, done.stdout)


def test_the_sdk_declares_what_it_imports():
    folder = Path(spanjury.__file__).parent
    source = "\n".join(file.read_text() for file in folder.rglob("*.py"))
    imported = set(re.findall(r"^\s*(?:from (?=\S+ import)|import )(\w+)", source, re.MULTILINE))
    project = tomllib.loads((folder.parent / "pyproject.toml").read_text())["project"]
    declared = {re.match("[a-z]+", line)[0] for line in project["dependencies"]}
    imported -= {"spanjury", "urllib3"}  # which is imported only inside its own hook
    declared -= {"openinference"}  # which is found by its entry point
    assert imported - sys.stdlib_module_names == declared
    assert not any("<" in line for line in project["dependencies"])


@pytest.mark.parametrize(
    "field",
    [
        *("_attributes", "_dict", "_name", "_status", "_events", "_links"),
        *("_span_processors", "_active_span_processor", "_span_limits", "_tracers", "_client"),
    ],
)
def test_a_renamed_private_field_of_opentelemetry_breaks_and_leaks_nothing(program, sink, field):
    program(
        f"""
        import re
        from importlib.machinery import SourceFileLoader

        def renamed(loader, name, stock=SourceFileLoader.get_code):
            if not name.startswith("opentelemetry"):
                return stock(loader, name)
            source = loader.get_source(name)
            pattern = r'(?:(?<=[\\w)]\\.)|(?<=")){field}\\b(?!.* import )'
            if not re.search(pattern, source):
                return stock(loader, name)
            return compile(re.sub(pattern, "{field}_2", source), loader.path, "exec")

        SourceFileLoader.get_code = renamed
        import spanjury
        from opentelemetry import trace

        spanjury.init(instrument=False)
        key = "sk-" + "a1B2" * 6
        link = trace.Link(trace.SpanContext(1, 1, False), {{"k": key}})
        with trace.get_tracer("t").start_span(key, attributes={{"k": key}}, links=[link]) as span:
            span.add_event(key)
            span.set_status(trace.StatusCode.ERROR, key)
        """
    )
    [span] = sink.spans
    assert str(span).count("[masked]") == 5


def test_a_collector_on_this_machine_is_not_reached_through_a_proxy(program, sink, free_port):
    source = "import spanjury; spanjury.init(instrument=False); spanjury.tool(str.upper)('a')"
    program(source, http_proxy=f"http://127.0.0.1:{free_port()}", no_proxy="")
    assert len(sink.spans) == 1
