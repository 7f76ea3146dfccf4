"""Finding and reading `spanjury.yaml`."""

import os
from pathlib import Path

from pydantic import ValidationError

from spanjury_collector.errors import UserError
from spanjury_collector.phrases import at
from spanjury_evaluator.domain.record import describe
from spanjury_evaluator.domain.settings.file import FILE_NAME, Settings


def load_settings(path: Path | None = None) -> Settings:
    """Read `path`, SPANJURY_SETTINGS or ./spanjury.yaml. With none of them, the defaults."""
    path = path or Path(os.environ.get("SPANJURY_SETTINGS") or FILE_NAME)
    if str(path) == FILE_NAME and not path.exists():
        if Path("spanjury.yml").exists():
            raise UserError("rename spanjury.yml to {file}", file=FILE_NAME)
        return Settings()
    from spanjury_evaluator.datasets.files import read_document

    document = read_document(path) or {}
    if isinstance(document, dict):  # a heading with nothing under it yet
        document = {key: value for key, value in document.items() if value is not None}
    try:
        settings = Settings.model_validate(document)
    except ValidationError as error:
        raise UserError(at(path, describe(error))) from None
    if settings.judge.prompts:
        from spanjury_evaluator.metrics.judges.prompts import builtin_prompts

        for name in settings.judge.prompts.keys() - builtin_prompts().keys():
            raise UserError(
                "{path}: judge.prompts: no prompt is called {name!r}; see `spanjury judge prompts`",
                path=path,
                name=name,
            )
    settings._file = path.resolve()
    return settings
