import asyncio

import pytest

from spanjury_evaluator.llm import endpoint
from spanjury_evaluator.metrics.judges.judge import JudgeSettings, all_of, open_judge
from tests.scripted_model import scripted_model


@pytest.fixture
def model(home, monkeypatch):
    """A scripted server that is set as the judge. It passes everything until given a script."""
    monkeypatch.setattr(endpoint, "RETRY_DELAYS", (0, 0))
    with scripted_model(lambda request: {"reasoning": "Fine.", "passed": True}) as server:
        for name, value in server.judge_env.items():
            monkeypatch.setenv(name, value)
        yield server


@pytest.fixture
def ask(model):
    """Put questions to a new judge, all at once. Its record is left in `ask.record`."""

    def run(*questions, prices=None, **settings):
        async def job():
            async with open_judge(JudgeSettings(**settings), prices) as judge:
                try:
                    return await all_of(map(judge.answer, questions))
                finally:
                    run.record = judge.record()

        verdicts = asyncio.run(job())
        return verdicts[0] if len(questions) == 1 else verdicts

    return run
