"""python -m benchmarks.prove [--faults N] [--slips N] [--seed S]...

Each case is run once healthy and once with its fault, and then proved by `spanjury prove`. The
model errs at random only in the proofs, so that the planted fault is why the case failed.
"""

import argparse
import json
import os
import subprocess
import sys
import tempfile
from collections import Counter, defaultdict
from pathlib import Path
from typing import Any, NamedTuple

from benchmarks.prove.planting import FAULTS, SLIP, Model, case_for, plant
from tests.scripted_model import scripted_model

ERRS = 0.1


class Outcome(NamedTuple):
    faults: list[str]
    result: str  # a proof's; but "false" where it confirmed another cause than the planted one
    was_first: bool  # the spans alone had named the planted cause
    calls: int
    evidence: str


def measure(count: int, slips: int, seed: int) -> list[Outcome]:
    shop = plant(count, slips, seed)
    model = Model({name: facts | {"faults": []} for name, facts in shop.items()}, seed)
    with tempfile.TemporaryDirectory() as temporary, scripted_model(model) as server:
        folder = Path(temporary)
        env = {name: value for name, value in os.environ.items() if "SPANJURY_" not in name}
        env |= {"SPANJURY_HOME": f"{folder}/home", "FAULTS": "faults.json", "MODEL_URL": server.url}

        def spanjury(*arguments: str) -> Any:
            (folder / "faults.json").write_text(json.dumps(model.shop))
            command = [sys.executable, "-m", "spanjury_cli", *arguments, "--json"]
            done = subprocess.run(command, cwd=folder, env=env, stdout=subprocess.PIPE, check=True)
            return {case["id"]: case for case in json.loads(done.stdout)["cases"]}

        (folder / "cases.json").write_text(json.dumps([case_for(*each) for each in shop.items()]))
        agent = f"{Path(__file__).with_name('agent.py')}:answer"
        run = "run", "--agent", agent, "--dataset", "cases.json"
        assert {case["status"] for case in spanjury(*run).values()} == {"pass"}
        model.shop = shop
        failed = spanjury(*run)
        model.errs, model.calls = ERRS, Counter()
        spanjury("prove", "latest", *(f"--case={name}" for name in shop))
        proved = spanjury("runs", "show", "latest")
    outcomes = []
    for name, case in proved.items():
        faults, result = shop[name]["faults"], case["proof"]["result"]
        if result == "confirmed" and not _is_planted(case, faults[0]):
            result = "false"
        was_first = _is_planted(failed[name], faults[0])
        evidence = f"{case['cause']['kind']}: {case['proof']['evidence']}"
        outcomes.append(Outcome(faults, result, was_first, model.calls[name], evidence))
    return outcomes


def _is_planted(case: dict[str, Any], fault: str) -> bool:
    cause = case["cause"]
    if fault == SLIP or (cause["kind"] == "changed_system_prompt") != (fault == "bad_prompt"):
        return False
    _, origin, place = FAULTS[fault]
    steps = (step for turn in case["trace"]["turns"] for step in turn["steps"])
    at = [step.get("tool", step["kind"]) for step in steps if step["span_id"] == cause["span_id"]]
    return at == [place] and origin in (None, cause["origin"])


def report(outcomes: list[Outcome]) -> None:
    groups = defaultdict(list)
    for each in outcomes:
        groups[each.faults[0]].append(each)
    planted = [each for each in outcomes if each.faults[0] != SLIP]
    groups["with a decoy"] = [each for each in planted if len(each.faults) > 1]
    groups["all planted"] = planted
    print("| Fault | Cases | Named by the spans | Confirmed | False | Other results | Calls |")
    print("|---|---|---|---|---|---|---|")
    for name, some in groups.items():
        results = Counter(each.result for each in some)
        true, false = results.pop("confirmed", 0), results.pop("false", 0)
        others = ", ".join(f"{count} {result}" for result, count in results.most_common())
        first, calls = sum(each.was_first for each in some), sum(each.calls for each in some)
        row = name, len(some), first, true, false, others, f"{calls / len(some):.1f}"
        print("|", " | ".join(map(str, row)), "|")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(usage=__doc__)
    parser.add_argument("--faults", type=int, default=100)
    parser.add_argument("--slips", type=int, default=20, help="failures by chance alone")
    parser.add_argument("--seed", type=int, action="append")
    parser.add_argument("--misses", action="store_true", help="list what was not confirmed")
    options = parser.parse_args()
    found = [
        x for seed in options.seed or [1] for x in measure(options.faults, options.slips, seed)
    ]
    for miss in (each for each in found if options.misses and each.result != "confirmed"):
        print(*miss)
    report(found)
