"""A name for everything that the rows of an index depend on, besides the spans."""

import hashlib
from functools import cache
from importlib.metadata import version
from importlib.util import find_spec
from pathlib import Path
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from spanjury_evaluator.domain.settings.file import Settings

# The reader's version is the text of this code, so that nobody has to remember to raise a number.
_CODE = (
    "spanjury.masking",
    "spanjury_collector.sql.keys",
    "spanjury_collector.store.sessions",
    "spanjury_evaluator.services.index",
    "spanjury_evaluator.metrics",
    "spanjury_evaluator.analysis.aggregate",
    "spanjury_evaluator.analysis.error_patterns",
    "spanjury_evaluator.analysis.folding",
    "spanjury_evaluator.analysis.issues",
    "spanjury_evaluator.diagnosis",
    "spanjury_evaluator.domain",
    "spanjury_evaluator.storage.index",
    "spanjury_evaluator.traces",
)


def fingerprint(settings: "Settings", retention: int) -> str:
    parts = reader_version(), settings.traces, settings.prices, retention
    return hashlib.sha256(repr(parts).encode()).hexdigest()[:16]


@cache
def reader_version() -> str:
    digest = hashlib.sha256(version("genai-prices").encode())
    for name in _CODE:
        spec = find_spec(name)
        assert spec and spec.origin, name
        origin = Path(spec.origin)
        for file in sorted(origin.parent.rglob("*")) if origin.stem == "__init__" else [origin]:
            if file.suffix in (".py", ".toml"):
                digest.update(file.read_bytes())
    return digest.hexdigest()
