"""The judge's prompts as a user sees them, with their own in place of ours."""

from spanjury_collector.errors import UserError
from spanjury_evaluator.domain.settings.judge import JudgeSettings
from spanjury_evaluator.metrics.judges.judge import prompts_in_use


def prompt_versions(settings: JudgeSettings) -> dict[str, str]:
    return {name: prompt.version for name, prompt in prompts_in_use(settings).items()}


def prompt_text(settings: JudgeSettings, name: str) -> str:
    if not (prompt := prompts_in_use(settings).get(name)):
        raise UserError(
            "no prompt is called {name!r}; `spanjury judge prompts` lists them", name=name
        )
    return prompt.text.strip()
