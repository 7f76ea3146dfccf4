"""Sessions scored a second by rule alone, from an EvalTrace to verdicts and a cause."""

import asyncio
import time

from benchmarks.harness import Row, main
from spanjury.attributes import Module, Route
from spanjury_evaluator.diagnosis.scoring import Scorer
from spanjury_evaluator.domain import trace as model
from spanjury_evaluator.domain.case import Case, ExpectedCall

POLICY = "Parcels leave the warehouse within two working days and are tracked to the door. " * 6


def session(number: int) -> tuple[Case, model.EvalTrace]:
    """One turn with a search and a call. In one session of ten the call is wrong and fails."""
    order, healthy = f"A{1000 + number}", number % 10 > 0
    call = model.ToolCall(
        name="get_order",
        arguments={"id": order if healthy else "A0"},
        result=f'{{"status": "shipped", "parcel": "SF{number:08}"}}' if healthy else None,
        ok=healthy,
        span_id="tool",
    )
    chunks = tuple(model.Chunk(id=f"doc-{n}", text=POLICY) for n in range(3))
    turn = model.Turn(
        input=f"Where is my order {order}?",
        output=f"{order} has shipped as SF{number:08}. {POLICY[:160]}" if healthy else "Sorry.",
        perception=model.Perception(span_id="perception", intents=("order",), skill="orders"),
        plan=model.Plan(span_id="planning", route=Route.SKILL_HIT),
        retrievals=(model.Retrieval(span_id="retrieval", chunks=chunks, ok=True),),
        tool_calls=(call,),
        calls=(model.ModelCall(span_id="generation"),),
        steps=tuple(model.Step(span_id=module, name=module, module=module) for module in Module),
    )
    case = Case(
        user_input=turn.input or "",
        expected_intent="order",
        expected_skill="orders",
        expected_route=Route.SKILL_HIT,
        expected_document_ids=("doc-0",),
        expected_tool_calls=(ExpectedCall(name="get_order", arguments={"id": order}),),
        expected_contains=("shipped",),
    )
    return case, model.EvalTrace(session_id=str(number), complete=True, turns=(turn,))


def long_session(turns: int) -> tuple[Case, model.EvalTrace]:
    """Each turn lists 25 ids, which must be looked for in all that came before it."""
    listed = [", ".join(f"ORD-{100_000 + 25 * t + n}" for n in range(25)) for t in range(turns)]
    played = tuple(
        model.Turn(
            input=f"Page {page}",
            output=ids,
            tool_calls=(model.ToolCall(name="list", arguments={"n": page}, result=ids, ok=True),),
        )
        for page, ids in enumerate(listed)
    )
    return Case(user_input="Page 0"), model.EvalTrace(session_id="s", complete=True, turns=played)


async def seconds_for(turns: int) -> float:
    case, trace = long_session(turns)
    started = time.process_time()
    score = await Scorer(profile="production").score(case, trace)
    assert score.verdicts["grounded_identifiers"].status == "pass"
    return time.process_time() - started


async def rate(scorer: Scorer, sessions: list[tuple[Case, model.EvalTrace]]) -> float:
    started = time.process_time()
    failed = sum([(await scorer.score(*each)).status == "fail" for each in sessions])
    seconds = time.process_time() - started
    assert failed == len(sessions) // 10
    return len(sessions) / seconds


def measure(quick: bool) -> list[Row]:
    labelled = [session(number) for number in range(1_000 if quick else 20_000)]
    bare = [(Case(user_input=case.user_input), trace) for case, trace in labelled]
    jobs = (
        ("Score by rule, no labels", Scorer(profile="production"), bare),
        ("Score by rule, every metric labelled", Scorer(), labelled),
    )
    rows = [Row(job, "sessions/s", asyncio.run(rate(scorer, each))) for job, scorer, each in jobs]
    return rows + [
        Row(f"Score {turns:,} turns that each list 25 ids", "s", asyncio.run(seconds_for(turns)))
        for turns in (400, 4_000)
    ]


if __name__ == "__main__":
    main(measure)
