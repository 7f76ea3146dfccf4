"""What a diagnosis costs, in CPU time. It needs no data from outside the repository."""

import json
import time
from collections.abc import Callable

from benchmarks.diagnosis.planting import exchange, says
from benchmarks.diagnosis.runs import Message, Run, as_run
from benchmarks.harness import Row, main
from spanjury_evaluator.diagnosis.detectors.unlabelled import detect
from spanjury_evaluator.diagnosis.flow import Flow
from spanjury_evaluator.diagnosis.ranking import find_causes

POLICY = "Confirm the details with the customer before you change an order. " * 90


def conversation(turns: int, *, fails: bool) -> Run:
    """Each turn looks up an order. The last refunds one, to the wrong card if it `fails`."""
    messages: list[Message] = [{"role": "system", "content": POLICY}]
    for number in range(turns):
        order = f"ORD-{50_000 + number}"
        items = [{"item_id": f"{7_000_000 + 9 * number + n}", "price": 9.5} for n in range(9)]
        found = json.dumps({"id": order, "items": items, "cards": ["card_1111", "card_2222"]})
        messages += [{"role": "user", "content": f"What is in {order}?"}]
        messages += [*exchange("get_order", {"order_id": order}, found), says(f"{order} has nine.")]
    right = {"order_id": order, "card_id": "card_1111"}
    made = right | {"card_id": "card_2222"} if fails else right
    messages[-1:] = [*exchange("return_order", made, "returned"), says("It has been returned.")]
    labels = {"expected_actions": [{"name": "return_order", "arguments": right}]}
    return as_run({"id": "timed", "messages": messages, "expected_outputs": [], **labels})


def milliseconds(job: Callable[[], object], times: int) -> float:
    job()
    started = time.process_time()
    for _ in range(times):
        job()
    return (time.process_time() - started) / times * 1000


def measure(quick: bool) -> list[Row]:
    times = 10 if quick else 200
    failed, healthy = conversation(10, fails=True), conversation(10, fails=False)
    verdicts = {
        name: verdict.model_copy(update={"upstream": None})
        for name, verdict in failed.score().verdicts.items()
    }

    def diagnose() -> None:
        flow = Flow(failed.case, failed.trace)
        assert find_causes(flow, detect(flow), verdicts, None)[0].kind == "wrong_argument"

    jobs: dict[str, Callable[[], object]] = {
        "Diagnose a failed case of 10 turns": diagnose,
        "Score and diagnose it": failed.score,
        "Label-free detectors, 10 healthy turns": lambda: detect(Flow(healthy.case, healthy.trace)),
    }
    rows = [Row(job, "ms", milliseconds(run, times)) for job, run in jobs.items()]
    for turns in (20,) if quick else (20, 200):
        spent = milliseconds(conversation(turns, fails=True).score, times // 10)
        rows.append(Row(f"Score and diagnose {turns} turns", "ms", spent))
    return rows


if __name__ == "__main__":
    main(measure)
