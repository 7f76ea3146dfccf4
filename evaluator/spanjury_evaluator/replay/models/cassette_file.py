"""A cassette on disk: YAML, or JSON if its name says so, with the calls listed by case."""

import json
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Any

import yaml

from spanjury_collector.errors import UserError
from spanjury_collector.phrases import Phrase
from spanjury_evaluator.datasets.formats.source import read_bytes, text_of
from spanjury_evaluator.replay.models.deltas import apply, delta
from spanjury_evaluator.replay.models.formats import Json, write_reply
from spanjury_evaluator.replay.models.matching import Template

MARK, VERSION = "spanjury_cassette", 1

_Loader = getattr(yaml, "CSafeLoader", yaml.SafeLoader)
_MOST_DEPTH = 500
_BASES = 4  # how far back a call looks for the one that it is most like

# A play's calls are filed under its case and its take: "", "repeat 2" or an intervention's name.
Group = tuple[str, str]


@dataclass(eq=False)
class Recording:
    """One call. `by` is empty for the agent's."""

    by: str
    endpoint: str
    request: Json
    reply: Any
    status: int = 200
    written: Json | None = None  # as the file has it

    @cached_property
    def template(self) -> Template:
        return Template(self.request)


@dataclass
class Contents:
    groups: dict[Group, list[Recording]] = field(default_factory=dict)
    key_variables: set[str] = field(default_factory=set)  # those that held the agent's keys


def read_cassette(path: Path) -> Contents:
    data = read_bytes(path)
    try:
        text = text_of(data)
        document = json.loads(text) if text.lstrip().startswith("{") else _from_yaml(text)
    except (ValueError, yaml.YAMLError, RecursionError) as error:
        mark = getattr(error, "problem_mark", None)
        line = mark.line + 1 if mark else getattr(error, "lineno", None)
        why = Phrase("it cannot be read at line {line}", line=line) if line else str(error)[:200]
        raise _damaged(path, why) from None
    if not isinstance(document, dict) or MARK not in document:
        raise UserError("{path} is not a cassette; name another file", path=path)
    if isinstance(document[MARK], int) and document[MARK] > VERSION:
        raise UserError("{path} is a cassette of a newer Spanjury; upgrade", path=path)
    if document.get("end") is not True:
        raise _damaged(path, Phrase("its end is cut off"))
    contents, case = Contents(), ""
    try:
        contents.key_variables = set(map(str, document.get("key_variables", ())))
        for play in document["plays"]:
            case = str(play["case"])
            group = contents.groups.setdefault((case, str(play.get("take", ""))), [])
            if group:
                raise ValueError(case)
            for written in play["calls"]:
                group.append(_recording(written, group))
    except (ValueError, TypeError, LookupError, AttributeError):
        why = Phrase("the calls of case {case!r} are not as they were written", case=case)
        raise _damaged(path, why) from None
    return contents


def cassette_text(path: Path, contents: Contents) -> str:
    plays = [
        {"case": case, **({"take": take} if take else {}), "calls": _written(calls)}
        for (case, take), calls in sorted(contents.groups.items())
    ]
    document = {MARK: VERSION, "key_variables": sorted(contents.key_variables), "plays": plays}
    document["end"] = True  # YAML that is cut short is often still valid
    if path.suffix.lower() == ".json":
        return json.dumps(document, indent=1, ensure_ascii=False) + "\n"
    return yaml.dump(document, Dumper=_Dumper, sort_keys=False, allow_unicode=True, width=2**30)


def _from_yaml(text: str) -> Any:
    depth = 0  # it is checked first, since loading recurses in C
    for event in yaml.parse(text, _Loader):
        depth += isinstance(event, yaml.CollectionStartEvent)
        depth -= isinstance(event, yaml.CollectionEndEvent)
        if depth > _MOST_DEPTH or isinstance(event, yaml.AliasEvent):  # we write neither
            raise yaml.MarkedYAMLError(problem_mark=event.start_mark)  # type: ignore[arg-type]
    return yaml.load(text, _Loader)


def _damaged(path: Path, why: object) -> UserError:
    return UserError(
        "the cassette {path} is damaged: {why}. Restore it, or delete it and run with --record",
        path=path,
        why=why,
    )


def _recording(written: Json, earlier: list[Recording]) -> Recording:
    base: Json = {}
    if "like" in written:
        if not 0 < written["like"] <= len(earlier):
            raise ValueError
        base = _parts(earlier[written["like"] - 1])
    parts = apply(base, {"request": written["request"], "reply": written["reply"]})
    call = Recording(
        str(written.get("by", "")),
        str(written["endpoint"]),
        dict(parts["request"]),
        parts["reply"],
        int(written.get("status", 200)),
        written,
    )
    write_reply(call.endpoint, {"stream": True}, call.reply, call.status)  # fails if it is no reply
    return call


def _parts(call: Recording) -> Json:
    return {"request": call.request, "reply": call.reply}


def _written(calls: list[Recording]) -> list[Json]:
    for at, call in enumerate(calls):
        if call.written:
            continue
        alike = [
            n for n in range(at) if (calls[n].by, calls[n].endpoint) == (call.by, call.endpoint)
        ]
        forms = [_as_delta({}, call)]
        forms += [{"like": n + 1, **_as_delta(_parts(calls[n]), call)} for n in alike[-_BASES:]]
        call.written = {
            **({"by": call.by} if call.by else {}),
            "endpoint": call.endpoint,
            **({"status": call.status} if call.status != 200 else {}),
            **min(forms, key=lambda form: len(repr(form))),
        }
    return [call.written or {} for call in calls]


def _as_delta(base: Json, call: Recording) -> Json:
    return {name: delta(base.get(name), part) for name, part in _parts(call).items()}


class _Dumper(getattr(yaml, "CSafeDumper", yaml.SafeDumper)):  # type: ignore[misc]
    def ignore_aliases(self, data: Any) -> bool:
        return True

    def represent_text(self, text: str) -> Any:
        return self.represent_scalar("tag:yaml.org,2002:str", text, "|" if "\n" in text else None)

    def represent_items(self, items: list[Any]) -> Any:
        """An embedding takes one line."""
        is_vector = all(isinstance(item, int | float) for item in items)
        return self.represent_sequence("tag:yaml.org,2002:seq", items, flow_style=is_vector)


_Dumper.add_representer(str, _Dumper.represent_text)
_Dumper.add_representer(list, _Dumper.represent_items)
