"""A cassette in use: finding a call's recording, saying why there is none, and adding one."""

import fcntl
import os
import threading
import time
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from functools import cached_property
from itertools import islice
from pathlib import Path
from typing import Any

from spanjury.masking import mask_values, without_digests
from spanjury_collector.errors import UserError
from spanjury_collector.files import reporting_write_errors, write_file
from spanjury_collector.phrases import Phrase
from spanjury_evaluator.datasets.formats.source import MAX_BYTES
from spanjury_evaluator.diagnosis.changes import change
from spanjury_evaluator.replay.models.cassette_file import (
    Contents,
    Group,
    Recording,
    cassette_text,
    read_cassette,
)
from spanjury_evaluator.replay.models.formats import Json
from spanjury_evaluator.replay.models.matching import (
    Match,
    essence,
    flatten,
    hide_secrets,
    machine_paths,
    renamed,
    steady,
)
from spanjury_evaluator.replay.models.request import with_texts

# The same request would be refused again, and an agent may act on that, as by trimming its prompt.
_LASTING_ERRORS = (400, 413, 422)
# This id stands for the whole conversation, so it is never a fresh value.
_EARLIER = "previous_response_id"
_MOST_COMPARED = 500  # recorded calls, to explain one miss
_USUAL_KEYS = {"/messages": "ANTHROPIC_API_KEY"}


@dataclass
class Place:
    """Where one play of a case stands in a cassette."""

    case: str = ""
    take: str = ""
    given: str = ""  # what the case itself says: a change in that is never a fresh value
    is_repeat: bool = False
    used: set[Recording] = field(default_factory=set)
    fresh: dict[str, str] = field(default_factory=dict)

    @property
    def group(self) -> Group:
        return self.case, self.take


@dataclass(frozen=True)
class Call:
    by: str  # empty for the agent's; otherwise such as "judge"
    endpoint: str
    body: Json


class Cassette:
    """Any thread may use it. `folder` is the agent's working folder; `cases` are the run's ids."""

    def __init__(
        self, path: Path, folder: Path, *, recording: bool, cases: Iterable[str] = ()
    ) -> None:
        self._cases = set(cases)
        self.path, self.recording, self._folder = path, recording, folder
        if not recording and not path.exists():
            raise UserError("there is no cassette {path}; make it with --record", path=path)
        if recording:
            with reporting_write_errors(path):  # before anything is spent
                path.parent.mkdir(parents=True, exist_ok=True)
                if not os.access(path if path.exists() else path.parent, os.W_OK):
                    raise PermissionError(0, "permission denied")
        self._held = self._read()
        self._added = Contents()
        self._saved: set[Recording] = set()
        self._saved_count = 0 if path.exists() and path.stat().st_size else None
        self._next_save = 0.0
        self._lock, self._saving = threading.Lock(), threading.Lock()

    def key_variables(self) -> set[str]:
        """The variables in which the agent's clients will look for a key."""
        endpoints = {call.endpoint for call in self._all() if call.by in ("", "metric")} or {
            "",
            *_USUAL_KEYS,
        }
        usual = {_USUAL_KEYS.get(endpoint, "OPENAI_API_KEY") for endpoint in endpoints}
        return self._held.key_variables | usual

    def model_of(self, by: str) -> str | None:
        return next((call.request.get("model") for call in self._all() if call.by == by), None)

    def add_silent(self, case: str) -> None:
        """List a case whose agent called no model."""
        if (case, "") not in self._held.groups:
            with self._lock:
                self._added.groups.setdefault((case, ""), [])

    def was_silent(self, case: str) -> bool:
        """Whether it was recorded with no call of the agent's, although other cases had some."""
        own = self._held.groups.get((case, ""))
        is_listed = own is not None and all(call.by for call in own)
        return is_listed and not all(call.by for call in self._all())

    def find(self, place: Place, call: Call) -> tuple[int, Any] | None:
        """The recorded status and reply, which has this play's ids and secrets."""
        text = flatten(essence(call.body, self._folder))
        size, earlier = text.count("\0"), call.body.get(_EARLIER)
        for listed in self._candidates(place, call, text):
            candidates = (
                c for c in listed if c.template.size == size and c.request.get(_EARLIER) == earlier
            )
            found = [(c, c.template.match(text, place.given, place.fresh)) for c in candidates]
            if whole := [each for each in found if each[1].is_whole]:
                # Of calls that differ only in ids, an id that has stayed tells which is meant.
                recorded, match = min(whole, key=lambda each: _distance(each[0], each[1], place))
                place.used.add(recorded)
                place.fresh |= match.fresh
                paths = {name: path for path, name in machine_paths(self._folder).items()}
                return recorded.status, renamed(recorded.reply, place.fresh | match.secrets | paths)
        return None

    def why_missed(self, place: Place, call: Call) -> Phrase:
        request = essence(call.body, self._folder)
        text = flatten(request)
        own = self._held.groups.get(place.group, [])
        # A case with no id of its own gets another when it is edited.
        gone = (
            c
            for (id, _), calls in self._held.groups.items()
            if id not in self._cases
            for c in calls
        )
        likely = ((each for each in own if each not in place.used), own, gone, self._all())
        alike = (
            [each for each in islice(calls, _MOST_COMPARED) if _is_like(each, call)]
            for calls in likely
        )
        if not (candidates := next(filter(None, alike), None)):
            return Phrase("it has no call to {endpoint}", endpoint=call.endpoint)
        found = [(c, c.template.match(text, place.given, place.fresh)) for c in candidates]
        nearest, match = max(found, key=lambda each: each[1].reach)
        old = renamed(nearest.request, match.fresh | match.secrets)
        old, new = map(_in_order, with_texts(mask_values([old, request]), without_digests))
        if match.is_whole or old == new:
            return Phrase("it has that call only for another play of the case")
        return change(old, new)

    def add(self, place: Place, call: Call, status: int, reply: Any, keys: list[str]) -> bool:
        """False for an error that may pass, or that the cassette has already."""
        if status != 200 and (status not in _LASTING_ERRORS or self._has_refusal(place, call)):
            return False
        request = essence(call.body, self._folder)
        request, reply = hide_secrets(request, renamed(reply, machine_paths(self._folder)))
        recorded = Recording(call.by, call.endpoint, request, reply, status)
        with self._lock:
            place.used.add(recorded)
            self._added.groups.setdefault(place.group, []).append(recorded)
            self._added.key_variables.update(keys)
        return True

    def save(self) -> None:
        """Write what has been recorded so far, beside all that the file holds by now."""
        with self._saving:
            with self._lock:
                groups = {group: list(calls) for group, calls in self._added.groups.items()}
                added = Contents(groups, set(self._added.key_variables))
            count = len(groups) + sum(map(len, groups.values()))
            if not self.recording or count == self._saved_count:
                return
            with _locked(self.path):
                self._write(added)
            self._saved_count = count

    def save_now_and_then(self) -> None:
        """So that a killed run loses little. A long cassette takes only a share of the time."""
        if (started := time.monotonic()) >= self._next_save:
            self.save()
            self._next_save = started + 20 * (time.monotonic() - started)

    def _read(self) -> Contents:
        is_new = self.recording and not (self.path.exists() and self.path.stat().st_size)
        return Contents() if is_new else read_cassette(self.path)

    def _write(self, added: Contents) -> None:
        now = self._read()
        now.key_variables |= added.key_variables
        for group, calls in added.groups.items():
            # Ours are written afresh: calls that ran side by side must come in a steady order.
            kept = now.groups.get(group, [])
            saved = Counter(_identity(call) for call in calls if call in self._saved)
            others = [call for call in reversed(kept) if not _take_one(saved, _identity(call))]
            if others[::-1] != kept[: len(others)]:  # another run wrote after ours
                others = [replace(call, written=None) for call in others]
            ours = [replace(call, written=None) for call in sorted(calls, key=_order)]
            now.groups[group] = others[::-1] + ours
        data = cassette_text(self.path, now).encode()
        if len(data) > MAX_BYTES:
            raise UserError(
                "the cassette {path} would be over {limit} MB; record fewer cases in one",
                path=self.path,
                limit=MAX_BYTES >> 20,
            )
        write_file(self.path, data)
        self._saved = {call for calls in added.groups.values() for call in calls}

    def _candidates(self, place: Place, call: Call, text: str) -> Iterator[list[Recording]]:
        """The likeliest first. Another case's call counts too, since a case may be renamed."""
        held = self._held.groups
        own = held.get(place.group, []) + self._added.groups.get(place.group, [])
        takes = [place.take, ""] if place.is_repeat and not self.recording else [place.take]

        def usable(calls: list[Recording], *, again: bool = False) -> list[Recording]:
            return [
                each
                for each in calls
                if _is_like(each, call)
                and (again or each not in place.used)
                and (each.status == 200 or not self.recording)
            ]

        yield usable(own)
        if not self.recording:
            yield usable(own, again=True)
        for take in takes:
            yield usable(held.get((place.case, take), []))
            others = self._index.get((take, steady(text)), []) + self._index.get((take, None), [])
            yield usable(others)
            yield usable(others, again=not self.recording)

    @cached_property
    def _index(self) -> dict[tuple[str, str | None], list[Recording]]:
        """By take and steady text. A call with a secret has no such text, and is under None."""
        index = defaultdict(list)
        for (_, take), calls in self._held.groups.items():
            for call in calls:
                index[take, None if call.template.has_secrets else call.template.steady].append(
                    call
                )
        return index

    def _has_refusal(self, place: Place, call: Call) -> bool:
        text = flatten(essence(call.body, self._folder))
        refusals = (each for each in self._held.groups.get(place.group, ()) if each.status != 200)
        return any(each.template.match(text, place.given, {}).is_whole for each in refusals)

    def _all(self) -> Iterator[Recording]:
        return (call for calls in self._held.groups.values() for call in calls)


def _is_like(recorded: Recording, call: Call) -> bool:
    return recorded.by == call.by and recorded.endpoint == call.endpoint


def _distance(recorded: Recording, match: Match, place: Place) -> tuple[bool, int]:
    unexplained = [old for old, new in match.fresh.items() if place.fresh.get(old) != new]
    return recorded.status != 200, len(unexplained)


def _identity(call: Recording) -> str:
    return flatten([call.request, call.reply])


def _take_one(counts: Counter[str], key: str) -> bool:
    counts[key] -= 1
    return counts[key] >= 0


def _order(call: Recording) -> tuple[str, int, str]:
    """As a conversation grows. Calls that are the same keep the order in which they were made."""
    text = call.template.steady
    return call.by, len(text), text


def _in_order(value: Any) -> Any:
    if isinstance(value, dict):
        return {key: _in_order(value[key]) for key in sorted(value)}
    return list(map(_in_order, value)) if isinstance(value, list) else value


@contextmanager
def _locked(path: Path) -> Iterator[None]:
    """Its folder is locked, since the file is replaced whole."""
    with reporting_write_errors(path):
        folder = os.open(path.parent, os.O_RDONLY)
    try:
        fcntl.flock(folder, fcntl.LOCK_EX)
        yield
    finally:
        os.close(folder)
