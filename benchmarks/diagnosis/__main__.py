"""`python -m benchmarks.diagnosis` prints the table in docs/diagnosis.md."""

import argparse
from collections import defaultdict
from collections.abc import Iterable

from benchmarks.diagnosis import sets
from benchmarks.diagnosis.runs import is_held_out, rows

SETS = ("planted", "real", "attributed", "frameworks", "captures", "results")


def trials(name: str, held_out: bool, every: int) -> Iterable[sets.Trial]:
    source = rows("failure_attribution" if name == "attributed" else "tau_bench")
    some = [row for row in source if is_held_out(row) == held_out][::every]
    if name == "planted":
        return sets.planted(some, "held_out" if held_out else "seen")
    if name in ("real", "attributed"):
        return sets.real_runs(some) if name == "real" else sets.labelled_steps(some)
    whole = {"frameworks": sets.frameworks, "captures": sets.captures, "results": sets.tool_results}
    return () if held_out else whole[name]()


def line(title: str, some: list[sets.Trial]) -> str:
    named = [trial for trial in some if trial.is_named]
    right = sum(trial.is_right for trial in some)
    figures = (
        len(some),
        f"{right} ({right / len(some):.0%})",
        len(named),
        sum(trial.is_right for trial in named),
    )
    return f"| {title} | {' | '.join(map(str, figures))} |"


def main() -> None:
    parser = argparse.ArgumentParser()
    parser.add_argument("--set", choices=SETS, action="append", help="only this set")
    parser.add_argument("--seen", action="store_true", help="leave out what is held out")
    parser.add_argument("--every", type=int, default=1, metavar="N", help="only each Nth run")
    parser.add_argument("--by-fault", action="store_true", help="a row for each sort of fault")
    parser.add_argument("--misses", action="store_true", help="list the misses, but none held out")
    options = parser.parse_args()
    groups: dict[tuple[str, bool, str], list[sets.Trial]] = defaultdict(list)
    for name in options.set or SETS:
        for held_out in (False,) if options.seen else (False, True):
            for trial in trials(name, held_out, options.every):
                groups[trial.set, held_out, trial.sort * options.by_fault].append(trial)
    print("| Set | Runs | Right | A cause named | Named and right |\n|---|--:|--:|--:|--:|")
    for (title, held_out, sort), some in sorted(groups.items()):
        print(line(", ".join(filter(None, [title, sort, "held out" * held_out])), some))
    seen = (trial for (_, held_out, _), some in groups.items() if not held_out for trial in some)
    for trial in seen if options.misses else ():
        if not trial.is_right:
            cause = trial.score.cause
            told = f"{cause.origin} {cause.kind} {cause.agent}: {cause.evidence}" if cause else "-"
            print(trial.set, trial.sort, trial.name, told, sep=" | ")


main()
