"""One peer's go at the replay benchmark, run by the peer's own interpreter. Prints the passes."""

import asyncio
import json
import sys
from importlib import import_module
from pathlib import Path
from typing import Any

CONCURRENCY = 16
RUBRIC = "The answer meets the request and agrees with the reference."

Cases = list[dict[str, str]]


def answer(text: str) -> str:
    return f"Here is what I found about: {text}"


def bare_client(cases: Cases, client: Any) -> int:
    async def work(queue: Any) -> int:
        done = 0
        for case in queue:
            prompt = f"{RUBRIC}\n{json.dumps(case)}\n{answer(case['userInput'])}"
            messages = [{"role": "user", "content": prompt}]
            done += bool(await client.chat.completions.create(model="instant", messages=messages))
        return done

    async def run() -> int:
        queue = iter(cases)
        return sum(await asyncio.gather(*(work(queue) for _ in range(CONCURRENCY))))

    return asyncio.run(run())


def deepeval(cases: Cases, client: Any) -> int:
    """Tuned: one shared client, fixed steps (so one call a case), no display and no cache."""
    configs, tests = import_module("deepeval.evaluate.configs"), import_module("deepeval.test_case")

    class Judge(import_module("deepeval.models").DeepEvalBaseLLM):  # type: ignore[misc]
        def load_model(self) -> None:
            return None

        def get_model_name(self) -> str:
            return "instant"

        def generate(self, prompt: str, schema: Any) -> Any:
            raise NotImplementedError

        async def a_generate(self, prompt: str, schema: Any) -> Any:
            messages = [{"role": "user", "content": prompt}]
            reply = await client.chat.completions.create(model="instant", messages=messages)
            return schema.model_validate_json(reply.choices[0].message.content)

    fields = tests.SingleTurnParams
    metric = import_module("deepeval.metrics").GEval(
        name="task_completion",
        evaluation_steps=[RUBRIC],
        evaluation_params=[fields.INPUT, fields.ACTUAL_OUTPUT, fields.EXPECTED_OUTPUT],
        model=Judge(),
    )
    report = import_module("deepeval").evaluate(
        [
            tests.LLMTestCase(
                input=case["userInput"],
                actual_output=answer(case["userInput"]),
                expected_output=case["referenceOutput"],
            )
            for case in cases
        ],
        [metric],
        async_config=configs.AsyncConfig(max_concurrent=CONCURRENCY),
        display_config=configs.DisplayConfig(
            show_indicator=False, print_results=False, inspect_after_run=False
        ),
        cache_config=configs.CacheConfig(write_cache=False),
    )
    return sum(result.success for result in report.test_results)


def pydantic_evals(cases: Cases, client: Any) -> int:
    evals = import_module("pydantic_evals")
    model = import_module("pydantic_ai.models.openai").OpenAIChatModel(
        "instant",
        provider=import_module("pydantic_ai.providers.openai").OpenAIProvider(openai_client=client),
    )
    judge = import_module("pydantic_evals.evaluators").LLMJudge(
        RUBRIC, model, include_input=True, include_expected_output=True
    )
    dataset = evals.Dataset(
        name="replay",
        cases=[
            evals.Case(name=c["id"], inputs=c["userInput"], expected_output=c["referenceOutput"])
            for c in cases
        ],
        evaluators=[judge],
    )
    report = dataset.evaluate_sync(answer, max_concurrency=CONCURRENCY, progress=False)
    return sum(result.value for case in report.cases for result in case.assertions.values())


if __name__ == "__main__":
    from openai import AsyncOpenAI

    name, file, url = sys.argv[1:]
    contestant = {"openai": bare_client, "deepeval": deepeval, "pydantic-evals": pydantic_evals}
    client = AsyncOpenAI(base_url=url, api_key="none")
    print(contestant[name](json.loads(Path(file).read_text("utf-8")), client))
