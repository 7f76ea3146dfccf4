"""Runs each framework's agent with the real library, in an environment of its own.

    python -m tests.frameworks [NAME...] [--record] [--only production|replay]

A framework's folder holds:

    requirements.txt   its pinned packages
    env                optional KEY=value lines, such as those that turn its telemetry off
    agent.py           `chat(text, ...)`, which may take what a replayed function may
    model.py           `script(request)`, for the scripted model
    scenarios.yaml     healthy cases with what they show, and planted faults with their truth
    recordings/        what `--record` wrote, which `make test` checks with no framework installed
"""

import argparse
import gzip
import json
import os
import re
import shutil
import subprocess
import sys
import tempfile
from contextlib import contextmanager
from pathlib import Path
from types import SimpleNamespace

from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceRequest

from spanjury._replay.targets import load_target
from spanjury_collector.server import load_config, receiving
from spanjury_collector.store import open_store
from spanjury_evaluator import get_run
from spanjury_evaluator.datasets.files import load_cases
from spanjury_evaluator.diagnosis.scoring import Scorer
from spanjury_evaluator.traces.rebuild import read_traces
from tests.frameworks.scenarios import FRAMEWORKS, HERE, all_scenarios, differences
from tests.scripted_model import scripted_model

ROOT = HERE.parent.parent
# Tracebacks and reprs name folders of the machine that made the recording.
MACHINE = "|".join(re.escape(str(each)) for each in (ROOT, sys.base_prefix, Path.home()))
PATHS = re.compile(rf"""(?<=File ")[^"]*/|(?<=File \\")[^"]*/|(?<![\w/])(?:{MACHINE})/[\w./-]*/""")


def environment(name):
    """The framework's interpreter. It is built again when the requirements change."""
    folder = ROOT / ".peers" / "frameworks" / name
    sdk, requirements = ROOT / "instrumentation", HERE / name / "requirements.txt"
    wanted = requirements.read_text() + (sdk / "pyproject.toml").read_text()
    python, stamp = folder / "bin" / "python", folder / "installed.txt"
    if not stamp.exists() or stamp.read_text() != wanted:
        uv = shutil.which("uv") or Path(sys.executable).with_name("uv")
        if not python.exists():
            subprocess.run([uv, "venv", "-q", "--python", sys.executable, folder], check=True)
        install = [uv, "pip", "install", "-q", "--python", python]
        subprocess.run([*install, "-r", requirements, "--editable", sdk], check=True)
        stamp.write_text(wanted)
    return python


def variables(name):
    file = HERE / name / "env"
    lines = file.read_text().splitlines() if file.exists() else []
    own = dict(line.split("=", 1) for line in lines if "=" in line and not line.startswith("#"))
    return {**os.environ, "OPENAI_API_KEY": "none", "PYTHONPATH": str(ROOT), **own}


def write_cases(scenarios):
    Path("cases.json").write_text(json.dumps([{**s.case, "id": s.id} for s in scenarios]))
    return load_cases([Path("cases.json")])


def in_production(name, python, store, record):
    """Yields each scenario with what is wrong with it."""
    scenarios = [each for each in all_scenarios(name) if not each.is_mocked]
    cases = write_cases(scenarios)
    played = [
        {
            **{key: getattr(each, key) for key in ("id", "session", "fault", "wrap_session")},
            "history": case.history,
            "turns": [turn._asdict() for turn in case.user_turns],
        }
        for each, case in zip(scenarios, cases, strict=True)
    ]
    with collecting(store) as (url, requests):
        subprocess.run(
            [python, "-m", "tests.frameworks.production", HERE / name, "report.json"],
            input=json.dumps(played).encode(),
            env=variables(name) | {"OTEL_EXPORTER_OTLP_ENDPOINT": url},
            check=True,
        )
    outcomes = json.loads(Path("report.json").read_text())
    sessions = [each.session for each in scenarios]
    traces, stored = read_traces(store, sessions), store.sessions(sessions, ())
    owners = {span.trace_id: id_ for id_, each in stored.items() for span in each.spans}
    if strays := [s.name for r in requests for s in spans_of(r) if s.trace_id.hex() not in owners]:
        yield SimpleNamespace(id="(all)"), [f"spans in no session: {sorted(set(strays))}"]
    for scenario, case in zip(scenarios, cases, strict=True):
        outcome = outcomes[scenario.id]
        if (trace := traces.get(scenario.session)) is None:
            yield scenario, [f"no session; {outcome['error']}"]
            continue
        if record:
            save(scenario, requests, owners)
        wrong = differences(scenario, trace, outcome["served"])
        if not scenario.fault:
            score = Scorer("FULL").score_by_rules(case, trace)
            wrong += filter(None, [outcome["error"], score.status != "pass" and why(score)])
        yield scenario, wrong
    if record:
        served = {id_: outcome["served"] for id_, outcome in outcomes.items()}
        (HERE / name / "recordings" / "served.json").write_text(json.dumps(served, indent=1) + "\n")


@contextmanager
def collecting(store):
    """A real collector, and the requests that it stored."""
    requests, submit = [], store.submit

    def keep(signal, request, *more, **options):
        if signal == "traces":
            requests.append(ExportTraceServiceRequest.FromString(request))
        return submit(signal, request, *more, **options)

    store.submit = keep
    try:
        with receiving(store, load_config(grpc_port=0, http_port=0)) as listening:
            yield listening.http, requests
    finally:
        del store.submit


def spans_of(request):
    return [s for each in request.resource_spans for scope in each.scope_spans for s in scope.spans]


def save(scenario, requests, owners):
    kept = ExportTraceServiceRequest()
    for resource in (each for request in requests for each in request.resource_spans):
        for scope in resource.scope_spans:
            if spans := [
                s for s in scope.spans if owners.get(s.trace_id.hex()) == scenario.session
            ]:
                group = kept.resource_spans.add(resource=resource.resource)
                group.scope_spans.add(scope=scope.scope, spans=spans)
    remove_paths(kept)
    scenario.recording.parent.mkdir(exist_ok=True)
    scenario.recording.write_bytes(gzip.compress(kept.SerializeToString(), mtime=0))


def remove_paths(message):
    for field, value in message.ListFields():
        if isinstance(value, str):
            setattr(message, field.name, PATHS.sub("", value))
        elif field.message_type:
            for part in value if field.is_repeated else [value]:
                remove_paths(part)


def in_replay(name, python, store, record):
    scenarios = [each for each in all_scenarios(name) if not each.fault]
    write_cases(scenarios)
    with scripted_model(load_target("model.py:script", HERE / name)) as model:
        agent = f"{HERE / name / 'agent.py'}:chat"
        options = ["--agent", agent, "--python", python, "--dataset", "cases.json"]
        done = subprocess.run(
            [sys.executable, "-P", "-m", "spanjury_cli", "run", *options],
            env=variables(name) | {"OPENAI_BASE_URL": model.url},
            stdout=subprocess.PIPE,
            text=True,
        )
    if done.returncode:
        yield SimpleNamespace(id="(all)"), [f"the run ended with {done.returncode}: {done.stdout}"]
        return
    results = {result.case.id: result for result in get_run().cases}
    for scenario in scenarios:
        result = results[scenario.id]
        wrong = differences(scenario, result.trace)
        yield (
            scenario,
            wrong + ([] if (result.status == "pass") != scenario.refused else [why(result)]),
        )
    traces = [result.trace for result in results.values()]
    counted = {
        "calls": sum(trace.model_calls for trace in traces),
        "input_tokens": sum(trace.input_tokens or 0 for trace in traces),
        "output_tokens": sum(trace.output_tokens or 0 for trace in traces),
    }
    yield (
        SimpleNamespace(id="(all)"),
        [f"{counted}, not {model.served}"] * (counted != model.served),
    )


def why(result):
    failed = {name: str(v.reason) for name, v in result.verdicts.items() if v.status == "fail"}
    return f"{result.status}: {failed}"


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("names", nargs="*", default=FRAMEWORKS)
    parser.add_argument("--record", action="store_true", help="write the recordings again")
    parser.add_argument("--only", choices=("production", "replay"))
    options, failures = parser.parse_args(), 0
    modes = {"production": in_production, "replay": in_replay}
    with tempfile.TemporaryDirectory() as folder:
        os.chdir(folder)
        os.environ["SPANJURY_HOME"] = str(Path(folder, "home"))
        with open_store() as store:
            for name in options.names:
                python = environment(name)
                for mode in [options.only] if options.only else modes:
                    for scenario, wrong in modes[mode](name, python, store, options.record):
                        print(f"{name} {mode} {scenario.id}: {'; '.join(wrong) or 'ok'}")
                        failures += bool(wrong)
    sys.exit(f"{failures} wrong" if failures else 0)


if __name__ == "__main__":
    main()
