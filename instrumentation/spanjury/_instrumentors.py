"""Turn on the installed instrumentor of each AI library, once the agent imports that library."""

import os
from collections import defaultdict
from functools import cache, partial
from importlib.metadata import EntryPoint, entry_points

from wrapt import register_post_import_hook

from spanjury._context import log
from spanjury._export.media import MAX_FILE_CHARACTERS
from spanjury._frameworks import disabled_instrumentations, trace_frameworks
from spanjury._untraced import untraced

# OpenTelemetry's instrumentors leave messages out unless asked, and OpenInference's any image over
# 24 kB. Evaluation needs both.
CONTENT_SETTINGS = {
    "OTEL_INSTRUMENTATION_GENAI_CAPTURE_MESSAGE_CONTENT": "span_only",
    "OPENINFERENCE_BASE64_IMAGE_MAX_LENGTH": str(MAX_FILE_CHARACTERS + 100),  # with its header
}

# An instrumentor's entry point, less its punctuation, and the module that it patches.
_LIBRARIES = {
    "agno": "agno",
    "anthropic": "anthropic",
    "dashscope": "dashscope",
    "dspy": "dspy",
    "googlegenai": "google.genai",
    "groq": "groq",
    "haystack": "haystack",
    "langchain": "langchain_core",
    "litellm": "litellm",
    "llamaindex": "llama_index.core",
    "mistralai": "mistralai",
    "ollama": "ollama",
    "openai": "openai",
    "smolagents": "smolagents",
}


def _library(name: str) -> str | None:
    return _LIBRARIES.get("".join(filter(str.isalnum, name.lower())))


def capture_content() -> None:
    for name, value in CONTENT_SETTINGS.items():
        os.environ.setdefault(name, value)


@cache
def instrument_libraries() -> None:
    trace_frameworks()
    disabled = disabled_instrumentations()
    if "*" in disabled:
        return
    candidates: dict[str, list[EntryPoint]] = defaultdict(list)
    for entry in entry_points(group="opentelemetry_instrumentor"):
        if entry.name not in disabled and (library := _library(entry.name)):
            candidates[library].append(entry)
    for library, entries in candidates.items():
        register_post_import_hook(partial(_instrument, entries), library)
    for name, library in _LIBRARIES.items():
        if library not in candidates and name not in disabled:
            register_post_import_hook(partial(untraced.add, _package(name)), library)


def _package(name: str) -> str:
    """The instrumentor to install for one of `_LIBRARIES`."""
    if name == "dashscope":
        return "loongsuite-instrumentation-dashscope"
    spelt = {"googlegenai": "google-genai", "llamaindex": "llama-index"}.get(name, name)
    return f"openinference-instrumentation-{spelt}"


def _instrument(entries: list[EntryPoint], _: object) -> None:
    """One instrumentor a library: the one that is on already, or else OpenTelemetry's own."""
    instrumentors = []
    for entry in sorted(entries, key=lambda entry: ".genai." not in entry.value):
        try:
            instrumentors.append(entry.load()())
        except Exception as error:
            log.warning("spanjury: could not load %s: %s", entry.value, error)
    for instrumentor in instrumentors:
        try:
            if not any(other.is_instrumented_by_opentelemetry for other in instrumentors):
                instrumentor.instrument()
        except Exception as error:
            log.warning("spanjury: could not turn on %s: %s", type(instrumentor).__name__, error)
