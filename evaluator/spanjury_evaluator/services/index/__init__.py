"""The index: what the reader and the rules found in every session, as tables that SQL can read.

Spans that arrive put their sessions on a queue (`arrivals`). A worker takes sessions off it, reads
their spans (`sessions`), and replaces their rows (`rows`, `worker`). Each step is safe to repeat,
and any number of processes may take them at once. All SQL is in `storage`.
"""

from spanjury_evaluator.services.index.index import Index, Progress
from spanjury_evaluator.storage.index import Shard

__all__ = ["Index", "Progress", "Shard"]
