"""Whether an issue began with a new version of its service, or with a new system prompt."""

from collections import defaultdict
from collections.abc import Collection, Iterable, Mapping, Sequence
from typing import Any

from spanjury_evaluator.domain.issue import Onset
from spanjury_evaluator.storage.production.issues import MOST_SETUPS, IssueStorage

LEAST_FAILURES = 3
# Where this many failures are expected, seeing none is chance less than 1% of the time.
TELLING = 5

Row = Mapping[str, Any]
# Some sessions: the time that they came after, their version or prompt, and their number.
Sessions = tuple[int, object, int]


def onsets(storage: IssueStorage, rows: Sequence[Row], agents: Row) -> dict[str, Onset]:
    """For those of the issues where the traffic shows it. `agents` has each one's agent, by id."""
    rows = [row for row in rows if row["ever"] >= LEAST_FAILURES]
    versions = {row["id"]: _few(row["versions"]) for row in rows}
    prompts = {row["id"]: _few(row["prompts"]) for row in rows}
    if not (rows := [row for row in rows if versions[row["id"]] or prompts[row["id"]]]):
        return {}
    by_service = defaultdict(list)
    times = [time for row in rows for time in (row["first"], row["last"] + 1)]
    known = (sorted(set().union(*each.values())) for each in (versions, prompts))
    for service, *sessions in storage.setups(times, *known):
        by_service[service].append(sessions)

    found = {}
    for row in rows:
        id, (session, service, version, prompt) = row["id"], row["onset"]
        agent, traffic = agents[id] or "", by_service[service]
        by_version = [(after, named, count) for after, named, _, count in traffic]
        by_prompt = [(after, own.get(agent), count) for after, _, own, count in traffic]
        onset = Onset(
            version=version if _began_with(versions[id], row, by_version, 0) else None,
            # A prompt that few sessions have is one that is filled in for each user or question.
            prompt=f"{prompt:08x}" if _began_with(prompts[id], row, by_prompt, 0.5) else None,
            session_id=session,
        )
        if onset.version or onset.prompt:
            found[id] = onset
    return found


def _few(values: Sequence[Any]) -> set[Any]:
    """The failures' versions or prompts; none if one is unknown, or there are too many to tell."""
    return set(values) if all(values) and len(values) <= MOST_SETUPS else set()


def _began_with(
    values: Collection[object], issue: Row, traffic: Iterable[Sessions], least_share: float
) -> bool:
    """Whether the failures' `values` were all but unused before the issue began, while others were
    used long enough for it to have shown."""
    own_before = others_before = own_during = during = 0
    for after, value, count in traffic:
        if value is None or after > issue["last"]:
            continue
        if after < issue["first"]:
            own_before += count * (value in values)
            others_before += count * (value not in values)
        else:
            own_during += count * (value in values)
            during += count
    if not values or own_during < least_share * during:
        return False
    rate = issue["ever"] / max(during, issue["ever"])
    return bool(own_before * rate < TELLING <= others_before * rate)
