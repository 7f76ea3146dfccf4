"""Token counts in one convention: the cache is a part of the input, and reasoning of the output."""

import re
from collections.abc import Mapping
from typing import Any

from spanjury_evaluator.domain.values import as_count, dig

Counts = dict[str, int]

INPUT, OUTPUT, TOTAL = "input_tokens", "output_tokens", "total_tokens"
CACHED, WRITTEN, REASONING = "cached_tokens", "cache_write_tokens", "reasoning_tokens"

# Each count's names in the vendors' replies, which libraries copy into attributes and objects.
# fmt: off
_NAMES = {
    INPUT: (
        "input_tokens", "prompt_tokens", "inputTokens", "promptTokens", "prompt_token_count",
        "promptTokenCount", "prompt", "input",
    ),
    OUTPUT: (
        "output_tokens", "completion_tokens", "outputTokens", "completionTokens",
        "candidates_token_count", "candidatesTokenCount", "completion", "output",
    ),
    TOTAL: ("total_tokens", "totalTokens", "total_token_count", "totalTokenCount", "total"),
    CACHED: (
        "cache_read.input_tokens", "cache_read_input_tokens", "cache_read_tokens", "cached_tokens",
        "cached_input_tokens", "cache_input_tokens", "input_tokens.cached", "input_cached_tokens",
        "input_cache_read", "prompt_details.cache_read", "prompt_tokens_details.cached_tokens",
        "input_tokens_details.cached_tokens", "input_token_details.cache_read",
        "details.cache_read_tokens", "details.cached_tokens", "prompt_cache_hit_tokens",
        "cachedInputTokens", "cacheReadInputTokens", "cached_content_token_count",
        "cachedContentTokenCount", "details.cache_read_input_tokens",
        "inputTokenDetails.cacheReadTokens",
    ),
    WRITTEN: (
        "cache_creation.input_tokens", "cache_write.input_tokens", "cache_creation_input_tokens",
        "cache_write_input_tokens", "cache_creation_tokens", "cache_write_tokens",
        "input_tokens.cache_write", "input_cache_creation", "prompt_details.cache_write",
        "prompt_tokens_details.cache_write_tokens", "input_token_details.cache_creation",
        "details.cache_write_tokens", "inputTokenDetails.cacheWriteTokens", "cacheWriteInputTokens",
        "details.cache_creation_input_tokens",
    ),
    REASONING: (
        "reasoning.output_tokens", "reasoning_tokens", "details.reasoning_tokens",
        "output_tokens.reasoning", "output_reasoning", "output_reasoning_tokens",
        "completion_details.reasoning", "completion_tokens_details.reasoning_tokens",
        "output_tokens_details.reasoning_tokens", "output_token_details.reasoning",
        "reasoningTokens", "thoughts_tokens", "thoughts_token_count", "thoughtsTokenCount",
    ),
}
# fmt: on
_PREFIXES = ("gen_ai.usage.", "llm.token_count.", "ai.usage.", "llm.usage.", "agentscope.usage.")
_PATHS = [(count, name, name.split(".")) for count, names in _NAMES.items() for name in names]
_ATTRIBUTES = [(prefix + name, count) for prefix in _PREFIXES for count, name, _ in _PATHS]
# With its rank, since the first of several keys for one count wins.
_KEYS = {key: (rank, count) for rank, (key, count) in enumerate(_ATTRIBUTES)}
# Anthropic's and Bedrock's APIs count the cache apart from the input.
_COUNTS_CACHE_APART = re.compile("claude|anthropic|nova", re.IGNORECASE)


def in_attributes(attributes: Mapping[str, str]) -> Counts:
    counts: Counts = {}
    for (_, count), text in sorted([(_KEYS[k], attributes[k]) for k in attributes if k in _KEYS]):
        if count not in counts and (number := as_count(text)) is not None:
            counts[count] = number
    return counts


def in_object(usage: Any) -> Counts:
    """From a vendor's usage object, or from Langfuse's, whose buckets exclude one another."""
    if not isinstance(usage, dict):
        return {}
    found = (
        (count, usage[name] if name in usage else dig(usage, *path))
        for count, name, path in reversed(_PATHS)
        if name in usage or path[0] in usage
    )
    counts = {count: n for count, value in found if (n := as_count(value)) is not None}
    if counts.get(TOTAL) == counts.get(INPUT, 0) + counts.get(OUTPUT, 0):
        return counts
    for side, count in (("input", INPUT), ("output", OUTPUT)):
        if side in usage:
            buckets = (key for key in usage if key.startswith(side) and "priority" not in key)
            counts[count] = sum(as_count(usage[key]) or 0 for key in buckets)
    is_anthropics = "cache_read_input_tokens" in usage or "cache_creation_input_tokens" in usage
    is_apart = is_anthropics and "prompt_tokens" not in usage and TOTAL not in counts
    return with_cache(counts) if is_apart else counts


def with_cache(counts: Counts) -> Counts:
    """For an input that is known to leave out what was read from and written to the cache."""
    if INPUT not in counts:
        return counts
    return counts | {INPUT: counts[INPUT] + counts.get(CACHED, 0) + counts.get(WRITTEN, 0)}


def counts_cache_apart(model: str | None) -> bool:
    return bool(_COUNTS_CACHE_APART.search(model or ""))


def reconciled(counts: Counts, model: str | None) -> Counts:
    """Add each part that its whole cannot hold, or that the span's own total shows is left out."""
    total = counts.pop(TOTAL, 0)
    read, written = counts.get(INPUT), counts.get(OUTPUT)
    if read is None or written is None:
        return counts
    cache, reasoning = counts.get(CACHED, 0) + counts.get(WRITTEN, 0), counts.get(REASONING, 0)
    if not (read or written or cache):  # Several libraries write 0 for a usage that never came.
        return {}
    missing = total - read - written
    if cache > read or (cache and missing in (cache, cache + reasoning)):
        read += cache
    if reasoning > written or 0 < reasoning <= total - read - written:
        written += reasoning
    # What no attribute explains is the cache where the vendor counts it apart, or else reasoning.
    if (missing := total - read - written) > 0:
        if counts_cache_apart(model):
            read += missing
        else:
            written += missing
    counts[INPUT], counts[OUTPUT] = read, written
    return counts
