"""Other tools' exports. Phoenix and Jaeger wrote the `stock-*` files, from a recording of ours."""

import csv
import json
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from spanjury_collector.formats.reading import Reading
from spanjury_collector.formats.values import hex_id, nanoseconds
from spanjury_collector.store.importing import import_files
from spanjury_evaluator.traces.rebuild import read_traces
from tests.collector.helpers import count

pytestmark = pytest.mark.usefixtures("home")  # files are written in the working folder

EXPORTS = Path(__file__).with_name("exports")
ASKED, ANSWERED = "Is my bike ready?", "Yes, it is ready."


def example(name):
    return json.loads((EXPORTS / f"bike-{name}.json").read_text())


@pytest.fixture
def load(db):
    """Import files, or values as JSON files, twice into an empty store, and read a session."""

    def run(*sources, session="s1"):
        db.alter("otel_traces", "DELETE WHERE 1")
        paths = [
            each if isinstance(each, Path) else Path(f"{n}.json") for n, each in enumerate(sources)
        ]
        for path, source in zip(paths, sources, strict=True):
            if path is not source:
                path.write_text(json.dumps(source))
        for _ in range(2):
            done = import_files(db, paths)
            assert (done.faults, done.warnings) == ([], [])
        assert count(db) == done.stored["traces"]
        return read_traces(db, [session])[session]

    return run


def assert_is_the_bike(trace):
    (turn,) = trace.turns
    assert (turn.input, turn.output, trace.complete) == (ASKED, ANSWERED, True)
    assert [step.usage.input_tokens for step in turn.steps if step.kind == "model"] == [120]
    calls = [(call.name, call.arguments, call.result) for call in turn.tool_calls]
    assert calls == [("repair_status", {"ticket": "t7"}, "fine")]


@pytest.mark.parametrize("path", sorted(EXPORTS.glob("bike-*")), ids=lambda path: path.name)
def test_each_format_gives_the_same_turn(load, path):
    assert_is_the_bike(load(path))


def test_otlp_in_parts_and_envelopes(load):
    (resource,) = example("otlp-base64")["resourceSpans"]
    request = {"resourceSpans": [resource]}
    short_ids = json.loads(json.dumps(example("tempo")).replace('"0000000000000', '"'))
    spans = resource["scopeSpans"][0]["spans"]
    for shape in (resource, [resource], {"trace": request}, {"result": request}, spans, short_ids):
        assert_is_the_bike(load(shape))


@pytest.mark.parametrize("path", sorted(EXPORTS.glob("stock-*")), ids=lambda path: path.name)
def test_a_call_that_two_libraries_traced_counts_once(load, path):
    first, second = load(path, session="graph").turns
    assert (first.input, first.output) == ("Is K-7 in stock?", "4 are left.")
    assert [(call.name, call.result) for call in first.tool_calls] == [("check_stock", "4")]
    assert [step.usage.input_tokens for step in second.steps if step.kind == "model"] == [10, 10]


def test_jaeger_keeps_errors_in_tags_and_logs(load):
    export = example("jaeger")
    tool = export["data"][0]["spans"][2]
    tool["tags"].append({"key": "error", "type": "bool", "value": True})
    fields = {"event": "exception", "exception.message": "no such ticket"}
    pairs = [{"key": key, "value": value} for key, value in fields.items()]
    tool["logs"] = [{"timestamp": tool["startTime"], "fields": pairs}]
    (call,) = load(export).tool_calls
    assert (call.error, call.duration_ms) == ("no such ticket", 90)


def test_jaeger_keeps_an_events_name_among_its_fields(load, db):
    export = example("otlp-base64")
    tool = export["resourceSpans"][0]["scopeSpans"][0]["spans"][2]
    named = {"key": "event", "value": {"stringValue": "gen_ai.choice"}}
    tool["events"] = [{"name": "Yes", "attributes": [named]}]
    load(export)
    (event,) = [event for span in db.sessions(["s1"], ())["s1"].spans for event in span.events]
    assert (event.name, event.attributes) == ("gen_ai.choice", {"message": "Yes"})


def as_blob_row(record):
    """As in an export to blob storage: snake case, and UTC times with no zone."""
    row = {"".join(f"_{c.lower()}" if c.isupper() else c for c in k): v for k, v in record.items()}
    times = row.keys() & {"start_time", "end_time", "timestamp"}
    return row | {key: row[key].replace("T", " ").removesuffix("Z") for key in times}


def test_langfuse_from_its_api_and_its_batch_exports(load):
    trace, observations = example("langfuse").values()
    assert_is_the_bike(load(trace | {"observations": observations}))
    rows = [each | {"sessionId": "s1"} for each in observations]
    assert_is_the_bike(load({"data": rows, "meta": {"page": 1}}))
    listed = as_blob_row(trace | {"bookmarked": False, "latency": 5})
    apart = load(list(map(as_blob_row, observations)), [listed])
    assert_is_the_bike(apart)
    assert apart.turns[0].duration_ms == 5000
    assert [(turn.input, turn.output) for turn in load([listed]).turns] == [(ASKED, ANSWERED)]

    with Path("export.csv").open("w", newline="") as file:
        writer = csv.DictWriter(file, sorted({key for row in rows for key in row}))
        writer.writeheader()
        writer.writerows({key: json.dumps(v or "") for key, v in row.items()} for row in rows)
    assert_is_the_bike(load(Path("export.csv")))
    titles = 'Export of Monday,,,\n"Shop; bikes, all"\n,,\n'
    Path("titled.csv").write_text(titles + Path("export.csv").read_text())
    assert_is_the_bike(load(Path("titled.csv")))
    rows[0]["input"] = str({"question": ASKED})  # as pandas writes it
    assert_is_the_bike(load(rows))


def test_langfuse_traces_of_one_model_call_each_join_into_a_turn(load):
    request = {"id": "a", "function": {"name": "repair_status", "arguments": '{"ticket": "t7"}'}}
    messages = [
        {"role": "user", "content": ASKED},
        {"role": "assistant", "tool_calls": [request]},
        {"role": "tool", "tool_call_id": "a", "content": "fine"},
        {"role": "assistant", "content": ANSWERED},
    ]
    traces = []
    for at in (1, 3):
        time = f"2026-12-30T10:00:0{at}Z"
        both = {"id": str(at), "input": messages[:at], "output": messages[at]}
        call = both | {"type": "GENERATION", "startTime": time, "endTime": time}
        traces.append(both | {"timestamp": time, "sessionId": "s1", "observations": [call]})
    (turn,) = load(traces).turns
    assert (turn.output, [call.result for call in turn.tool_calls]) == (ANSWERED, ["fine"])


def test_langfuse_2_has_other_ids_and_zeros_for_unknown_tokens(load):
    text = json.dumps(example("langfuse")).replace("ab" * 16, "order 7").replace('"s1"', "null")
    export = json.loads(text.replace('"000000000000000', '"step-'))
    call = export["observations"][1]
    call |= {"usageDetails": None, "usage": {"input": 120, "output": 15, "unit": "TOKENS"}}
    assert_is_the_bike(load(export, session="order 7"))
    call |= {"usage": {"input": 0, "output": 0}, "promptTokens": 0}
    steps = load(export, session="order 7").turns[0].steps
    assert [step.usage for step in steps if step.kind == "model"] == [None]


@pytest.mark.parametrize(
    "sent",
    [
        {"attributes": {"openinference.span.kind": "TOOL", "tool.name": "repair_status"}},
        {"attributes": {"ai.operationId": "ai.toolCall", "ai.toolCall.name": "repair_status"}},
        {"attributes.traceloop.span.kind": "tool", "attributes.tool.name": "repair_status"},
    ],
)
def test_langfuse_keeps_another_librarys_attributes_in_metadata(load, sent):
    export = example("langfuse")
    export["observations"][2] |= {"type": "SPAN", "name": "run", "metadata": json.dumps(sent)}
    assert_is_the_bike(load(export))


def test_an_unknown_file_is_told_what_is_read(cli):
    Path("prices.csv").write_text("item,price\nbell,3\n")
    Path("notes.txt").write_text("Dear team,\nsee below, and above, too.\n")
    error = cli("import", "prices.csv", "notes.txt", status=2).stderr
    assert "prices.csv and 1 more: found nothing to import" in error
    assert all(name in error for name in ("OTLP", "Tempo", "Jaeger", "Langfuse", "Phoenix", "chat"))


@settings(derandomize=True, max_examples=50)
@given(st.integers(10**9, 4 * 10**9))
def test_a_time_is_the_same_in_every_unit(seconds):
    counts = [seconds * 1000**power for power in range(4)]
    assert {nanoseconds(each) for each in (*counts, *map(str, counts))} == {seconds * 10**9}


@settings(derandomize=True, max_examples=50)
@given(st.text(min_size=1))
def test_any_id_becomes_one_of_otlp(id):
    assert len(bytes.fromhex(hex_id(id, 16))) == 8


def places(value):
    for key in list(value) if isinstance(value, dict) else range(len(value)):
        yield value, key
        if isinstance(value[key], dict | list):
            yield from places(value[key])


@pytest.mark.parametrize("name", ["tempo", "jaeger", "langfuse"])
def test_a_wrong_value_anywhere_is_reported_and_no_crash(name):
    export, reading = example(name), Reading()
    for holder, key in list(places(export)):
        right = holder[key]
        for holder[key] in (None, -1, "x", [1], {"a": None}):
            list(reading.requests([(1, export)]))
        holder[key] = right
    assert reading.errors and all(str(error).startswith("line 1: ") for error in reading.errors)
