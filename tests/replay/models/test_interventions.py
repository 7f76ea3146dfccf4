import asyncio

from spanjury_collector.store import open_store
from spanjury_evaluator.domain.messages import Message
from spanjury_evaluator.domain.request import RunRequest
from spanjury_evaluator.domain.run import CaseResult
from spanjury_evaluator.domain.settings.file import Settings
from spanjury_evaluator.replay.connect import open_player, reach_agent
from spanjury_evaluator.replay.models.boundary import open_boundary
from spanjury_evaluator.replay.models.intervention import Intervention, answered_calls
from spanjury_evaluator.replay.models.scoring import score
from spanjury_evaluator.replay.observer import Observer
from spanjury_evaluator.services.runs.planning import plan_run


def play(agent, interventions, **options):
    """Each intervention's scored result, with what became of its calls."""
    plan = plan_run(RunRequest(agent=agent, datasets=["cases.json"], **options), Settings())
    pending = CaseResult(id=plan.cases[0].id, position=0, case=plan.cases[0])

    async def play_all(store, boundary, reached):
        async with open_player(reached, plan, plan.cases) as player:
            observer = Observer(store, plan, player)
            seen = await asyncio.gather(
                *(observer.observe(pending, each) for each in interventions)
            )
            return [await score(boundary, r, plan.scorer(None), plan.settings.prices) for r in seen]

    with (
        open_store() as store,
        open_boundary(plan, watching=True) as boundary,
        reach_agent(store, plan, "proof", None, boundary) as reached,
    ):
        results = asyncio.run(play_all(store, boundary, reached))
    return [(result, boundary.plays[result.session_id]) for result in results]


def test_a_play_is_replayed_from_a_trace_then_altered(replay, model, agents):
    usual = model.script
    model.script = lambda request: "Done, kindly." if "Be kind" in request.text else usual(request)
    [first] = replay(agents("shop"), {"userInput": "Where?", "expectedContains": ["kindly"]}).cases
    calls = answered_calls(first.trace)
    interventions = [
        Intervention("whole", calls),
        Intervention("control", calls[:1]),
        Intervention("edited", calls[:1], edit=lambda _, request: request.set_system("Be kind.")),
        Intervention("forced", calls[:1], forced=Message(role="assistant", content="kindly")),
    ]
    played = play(agents("shop"), interventions, cassette="proof.yaml", record=True)
    assert [result.status for result, _ in played] == ["fail", "fail", "pass", "pass"]
    assert not any(result.trace.turns[0].error for result, _ in played)
    counts = [(each.given, each.sent, each.edited, each.diverged) for _, each in played]
    assert counts == [(2, 0, 0, 0), (1, 1, 0, 0), (1, 1, 1, 0), (2, 0, 0, 0)]
    assert len(model.requests) == 4

    offline = play(agents("shop"), [*interventions, Intervention("new")], cassette="proof.yaml")
    assert [result.status for result, _ in offline] == ["fail", "fail", "pass", "pass", "unscored"]
    assert len(model.requests) == 4
