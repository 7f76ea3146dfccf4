"""The indexer in processes of its own: until it has caught up, or until it is stopped."""

import logging
import os
import sys
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path

from spanjury_collector.errors import UserError
from spanjury_collector.gc_tuning import collect_rarely
from spanjury_collector.store import open_store
from spanjury_evaluator.domain.settings.file import Settings
from spanjury_evaluator.services.index import Index, Shard
from spanjury_evaluator.services.settings import load_settings
from spanjury_evaluator.system.children import child_process, serve_parent

PAUSE_SECONDS = 3
RETRY_SECONDS = 30

log = logging.getLogger(__name__)


def parse_shard(text: str | None) -> Shard:
    """`2/3` is the second of three shares. With no text, it is SPANJURY_INDEX_SHARD, or all."""
    text = text or os.environ.get("SPANJURY_INDEX_SHARD") or "1/1"
    number, _, of = text.partition("/")
    if not (number.isdecimal() and of.isdecimal() and 1 <= int(number) <= int(of) <= 10_000):
        raise UserError(
            "a shard is written as 2/3, for the second of three; not {text!r}", text=text
        )
    return Shard(int(number) - 1, int(of))


def split(shard: Shard, ways: int) -> list[Shard]:
    return [Shard(shard.number + shard.of * way, shard.of * ways) for way in range(ways)]


def catch_up_together(index: Index, shard: Shard, workers: int) -> None:
    """Share the work with further processes. This one ends with whatever they have left."""
    own, *others = split(shard, workers)
    collect_rarely()
    with indexing(index.settings, others):
        index.catch_up(own)
        if others:
            index.catch_up(shard)


def keep_indexing(index: Index, shard: Shard) -> None:
    """An outage of the store is waited out."""
    # Other clients go on seeing an index that was followed lately, until this one is whole.
    one_pass: Callable[[Shard], object] = index.catch_up
    while True:
        try:
            one_pass(shard)
            one_pass = index.follow
            time.sleep(PAUSE_SECONDS)
        except UserError as error:
            log.warning("%s; trying again in %d s", error, RETRY_SECONDS)
            time.sleep(RETRY_SECONDS)


@contextmanager
def indexing(settings: Settings, shards: list[Shard] | None = None) -> Iterator[None]:
    """Keep the index up in the background, with a process for each shard."""
    with ExitStack() as stack:
        for shard in [parse_shard(None)] if shards is None else shards:
            arguments = f"{shard.number + 1}/{shard.of}", str(settings.file or "")
            stack.enter_context(child_process("indexer", __name__, *arguments))
        yield


if __name__ == "__main__":
    _, share, file = sys.argv
    with open_store() as store:
        serve_parent("indexer")
        keep_indexing(
            Index(store, load_settings(Path(file)) if file else Settings()), parse_shard(share)
        )
