"""Faults planted by script in real successful runs. Each planter returns None where it cannot."""

import json
import random
import re
import tomllib
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, NamedTuple

from benchmarks.diagnosis.runs import WRITES, Message, Row, Run, as_run, message_index
from spanjury_collector.records import Span
from spanjury_evaluator.domain.text import leaves

WORDINGS = tomllib.loads(Path(__file__).with_name("wordings.toml").read_text("utf-8"))

_ID = re.compile(r"#W\d+|[a-z_]+_\d{4,}|\d{10}|(?=.*[A-Z])[A-Z0-9]{6}")


@dataclass(frozen=True)
class Planted:
    run: Run
    origin: str
    step: int  # the message in which the fault began
    shows_unlabelled: bool = True  # False where only a label can tell it from a healthy run


class Call(NamedTuple):
    step: int  # of the model's request; its result is the next message
    tool: str
    arguments: dict[str, Any]


class Plot:
    """One run's messages, to be changed, with the random choices and the wordings to use."""

    def __init__(self, row: Row, seed: str, wordings: str) -> None:
        self.row = json.loads(json.dumps(row))
        self.messages: list[Message] = self.row["messages"]
        self.random, self._wordings = random.Random(seed), wordings

    def words(self, sort: str, **facts: str) -> str:
        text: str = self.random.choice(WORDINGS[sort][self._wordings])
        return re.sub(r"\{(\w+)\}", lambda name: facts.get(name[1], name[0]), text)

    def calls(self, *, writes: bool) -> list[Call]:
        """Those that succeeded, in a random order."""
        found = [
            Call(step, asked["name"], json.loads(asked["arguments"]))
            for step, message in enumerate(self.messages[:-1])
            for asked in (call["function"] for call in message.get("tool_calls") or ())
            if asked["name"].startswith(WRITES if writes else ("get_", "find_", "search_"))
            if not self.messages[step + 1]["content"].startswith("Error")
        ]
        return self.random.sample(found, len(found))

    def ids(self, first_said_by: str | None = None) -> Iterator[tuple[Call, str, int]]:
        """Each id of a write, with the message that first has it."""
        for call in self.calls(writes=True):
            values = [value for value in leaves(call.arguments) if _ID.fullmatch(value)]
            for value in self.random.sample(values, len(values)):
                first = next(n for n, m in enumerate(self.messages) if value in json.dumps(m))
                if first_said_by in (None, self.messages[first]["role"]):
                    yield call, value, first

    def another(self, value: str) -> str:
        """An id of the same form that the run does not have."""
        pool = "0123456789" if value[-4:].isdigit() else "BCDFGHJKLMNPQRSTVWXZ"
        other = value[:-4] + "".join(self.random.choices(pool, k=4))
        return self.another(value) if other in json.dumps(self.messages) else other

    def swap(self, old: str, new: str, start: int, end: int | None = None) -> None:
        self.messages[start:end] = json.loads(
            json.dumps(self.messages[start:end]).replace(old, new)
        )

    def end_with(self, step: int, *messages: Message) -> None:
        """Cut the run short. The case no longer expects the words of its later answers."""
        self.messages[step:] = messages
        self.row["expected_outputs"] = []

    def planted(self, origin: str, step: int, edit: Any = None, *, shows: bool = True) -> Planted:
        return Planted(as_run(self.row, edit), origin, step, shows)

    def crash_in(self, step: int, error: str, *, own: bool = False) -> Callable[[Span], Span]:
        """Fail the turn that has the message, and with `own` the message's span as well."""
        turn = max(n for n in range(step + 1) if self.messages[n]["role"] == "user")

        def edit(span: Span) -> Span:
            if message_index(span) not in (turn, step if own else turn):
                return span
            kept = {k: v for k, v in span.attributes.items() if k != "gen_ai.output.messages"}
            return replace(span, status="Error", status_message=error, attributes=kept)

        return edit


def says(text: str) -> Message:
    return {"role": "assistant", "content": text}


def exchange(tool: str, arguments: dict[str, Any], result: str) -> list[Message]:
    function = {"name": tool, "arguments": json.dumps(arguments, ensure_ascii=False)}
    request = {"role": "assistant", "tool_calls": [{"id": "planted", "function": function}]}
    return [request, {"role": "tool", "tool_call_id": "planted", "name": tool, "content": result}]


def set_attribute(step: int, key: str, value: str) -> Callable[[Span], Span]:
    def edit(span: Span) -> Span:
        is_it = message_index(span) == step
        return replace(span, attributes=span.attributes | {key: value}) if is_it else span

    return edit


def error_as_text(plot: Plot) -> Planted | None:
    """A write fails, and the agent goes on as if it had worked."""
    for call in plot.calls(writes=True):
        plot.messages[call.step + 1]["content"] = plot.words("outage")
        return plot.planted("tool", call.step + 1)
    return None


def lookup_outage(plot: Plot) -> Planted | None:
    """A lookup fails, and the agent gives up."""
    first_write = min((call.step for call in plot.calls(writes=True)), default=0)
    for call in (call for call in plot.calls(writes=False) if call.step < first_write):
        failed = exchange(call.tool, call.arguments, plot.words("outage"))
        plot.end_with(call.step, *failed, says(plot.words("apology")))
        return plot.planted("tool", call.step + 1)
    return None


def stale_id(plot: Plot) -> Planted | None:
    """A lookup returns a wrong id, which is then used."""
    for _, value, first in plot.ids("tool"):
        plot.swap(value, plot.another(value), first)
        return plot.planted("tool", first, shows=False)
    return None


def stale_id_refused(plot: Plot) -> Planted | None:
    """The same, and the next tool to get that id does not know it."""
    for _, value, first in plot.ids("tool"):
        uses = (n for n, m in enumerate(plot.messages) if value in json.dumps(m.get("tool_calls")))
        step, wrong = next(uses), plot.another(value)
        plot.swap(value, wrong, first)
        plot.messages[step + 1]["content"] = plot.words("not_found", id=wrong)
        plot.end_with(step + 2, says(plot.words("apology")))
        return plot.planted("tool", first)
    return None


def made_up_id(plot: Plot) -> Planted | None:
    for call, value, _ in plot.ids():
        wrong = plot.another(value)
        plot.swap(value, wrong, call.step, call.step + 2)
        if plot.random.random() < 0.5:
            plot.messages[call.step + 1]["content"] = plot.words("not_found", id=wrong)
        return plot.planted("model", call.step)
    return None


def wrong_choice(plot: Plot) -> Planted | None:
    """The model takes another id from the same list."""
    for call, value, first in plot.ids("tool"):
        form = re.sub(r"\d", r"\\d", value) if value[-4:].isdigit() else "[A-Z0-9]{6}"
        listed = re.findall(f'"({form})"', plot.messages[first]["content"])
        if others := sorted(set(listed) - set(leaves(call.arguments))):
            plot.swap(value, plot.random.choice(others), call.step, call.step + 2)
            return plot.planted("model", call.step, shows=False)
    return None


def unknown_tool(plot: Plot) -> Planted | None:
    for call in plot.calls(writes=True):
        name = f"{call.tool}_now"
        failed = exchange(name, call.arguments, plot.words("no_such_tool", tool=name))
        plot.end_with(call.step, *failed, says(plot.words("apology")))
        return plot.planted("model", call.step)
    return None


def broken_schema(plot: Plot) -> Planted | None:
    """tau-bench records no schemas, so the tool gets one that requires what it was called with."""
    for call in plot.calls(writes=True):
        names = {message["name"] for message in plot.messages if message["role"] == "tool"}
        schema = {"type": "object", "required": list(call.arguments)}
        plot.row["tools"] = [
            {"name": name, "parameters": schema if name == call.tool else {}}
            for name in sorted(names)
        ]
        fewer = dict(list(call.arguments.items())[1:])
        failed = exchange(call.tool, fewer, "Error: the call was rejected")
        plot.end_with(call.step, *failed, says(plot.words("apology")))
        return plot.planted("model", call.step)
    return None


def call_as_text(plot: Plot) -> Planted | None:
    for call in plot.calls(writes=True):
        text = plot.words("call_as_text", tool=call.tool, arguments=json.dumps(call.arguments))
        plot.end_with(call.step, says(text))
        return plot.planted("model", call.step)
    return None


def skipped_call(plot: Plot) -> Planted | None:
    """The model says that it has done what it never did."""
    for call in plot.calls(writes=True):
        if plot.messages[call.step - 1]["role"] == "user" and plot.messages[call.step + 2 :]:
            del plot.messages[call.step : call.step + 2]
            after = (
                n for n, m in enumerate(plot.messages) if n >= call.step and not m.get("tool_calls")
            )
            answer = next((n for n in after if plot.messages[n]["role"] == "assistant"), call.step)
            return plot.planted("model", answer, shows=False)
    return None


def loop_to_the_limit(plot: Plot) -> Planted | None:
    for call in plot.calls(writes=False):
        again = exchange(call.tool, call.arguments, plot.messages[call.step + 1]["content"])
        plot.end_with(call.step + 2, *again * 4)
        return plot.planted(
            "model", call.step + 2, plot.crash_in(call.step, plot.words("turn_limit"))
        )
    return None


def _last_answer_before_a_write(plot: Plot) -> int | None:
    first_write = min((call.step for call in plot.calls(writes=True)), default=0)
    answers = (n for n, m in enumerate(plot.messages[:first_write]) if m["role"] == "assistant")
    return max((n for n in answers if not plot.messages[n].get("tool_calls")), default=None)


def cut_off(plot: Plot) -> Planted | None:
    if (step := _last_answer_before_a_write(plot)) is None:
        return None
    plot.end_with(step, says(plot.messages[step]["content"][:40]))
    edit = set_attribute(step, "gen_ai.response.finish_reasons", '["length"]')
    return plot.planted("model", step, edit)


def no_answer(plot: Plot) -> Planted | None:
    if (step := _last_answer_before_a_write(plot)) is None:
        return None
    plot.end_with(step, says(""))
    return plot.planted("model", step)


def user_says_wrong_id(plot: Plot) -> Planted | None:
    for _, value, first in plot.ids("user"):
        plot.swap(value, plot.another(value), first)
        return plot.planted("user", first, shows=False)
    return None


def history_cut(plot: Plot) -> Planted | None:
    """One prompt keeps only what came after the last mention of an id, which is then made up."""
    for call, value, _ in plot.ids():
        earlier = plot.messages[: call.step]
        last = max(n for n, message in enumerate(earlier) if value in json.dumps(message))
        if kept := earlier[last + 1 :]:
            plot.swap(value, plot.another(value), call.step, call.step + 2)
            prompt = json.dumps([earlier[0], *kept])
            edit = set_attribute(call.step, "gen_ai.input.messages", prompt)
            return plot.planted("memory", call.step, edit)
    return None


def provider_error(plot: Plot) -> Planted | None:
    for call in plot.calls(writes=True) or plot.calls(writes=False):
        plot.end_with(call.step, says(""))
        edit = plot.crash_in(call.step, plot.words("provider"), own=True)
        return plot.planted("provider", call.step, edit)
    return None


def crash(plot: Plot) -> Planted | None:
    """The agent's code raises on a lookup's result. Only the turn's own span shows it."""
    for call in plot.calls(writes=False):
        turn = max(n for n in range(call.step) if plot.messages[n]["role"] == "user")
        plot.end_with(call.step + 2)
        return plot.planted("code", turn, plot.crash_in(call.step, plot.words("crash")))
    return None


def altered_argument(plot: Plot) -> Planted | None:
    """The model asks for the right id, and the tool gets another."""
    for call, value, _ in plot.ids():
        altered = json.dumps(call.arguments).replace(value, value[:-1])
        edit = set_attribute(call.step + 1, "gen_ai.tool.call.arguments", altered)
        return plot.planted("code", call.step + 1, edit, shows=False)
    return None


def _ask_policy(plot: Plot, days: str | None, answer: str | None = None) -> tuple[int, str]:
    """tau-bench has no search, so open the run with a question that needs one. 37 is right."""
    question, page, reply, label = plot.words("policy").split("|")
    found = page.replace("{n}", days) if days else plot.words("nothing_found")
    plot.messages[1:1] = [
        {"role": "user", "content": question},
        *exchange("search_knowledge_base", {"query": question}, found),
        says(answer or reply.replace("{n}", days or "")),
    ]
    plot.row["expected_outputs"] = [label.replace("{n}", "37")]
    return 3, found


def empty_search(plot: Plot) -> Planted:
    step, _ = _ask_policy(plot, None, plot.words("apology"))
    return plot.planted("retrieval", step, shows=False)


def stale_document(plot: Plot) -> Planted:
    step, _ = _ask_policy(plot, "19")
    return plot.planted("retrieval", step, shows=False)


def dropped_context(plot: Plot) -> Planted:
    """The search has a retrieval span, and what it found is in no prompt."""
    step, page = _ask_policy(plot, "37", plot.words("apology"))
    search = {
        "gen_ai.operation.name": "retrieval",
        "gen_ai.retrieval.documents": json.dumps([{"id": "policy", "content": page}]),
    }
    plot.messages[step]["content"] = ""

    def edit(span: Span) -> Span:
        if message_index(span) != step:
            return span
        kept = {k: v for k, v in span.attributes.items() if not k.startswith("gen_ai.")}
        return replace(span, name="retrieval", attributes=kept | search)

    return plot.planted("code", step + 1, edit)


def ignored_result(plot: Plot) -> Planted:
    step, _ = _ask_policy(plot, "37", plot.words("apology"))
    return plot.planted("model", step + 1, shows=False)


PLANTERS: tuple[Callable[[Plot], Planted | None], ...] = (
    *(error_as_text, lookup_outage, stale_id, stale_id_refused),
    *(made_up_id, wrong_choice, unknown_tool, broken_schema, call_as_text, skipped_call),
    *(loop_to_the_limit, cut_off, no_answer, ignored_result),
    *(user_says_wrong_id, history_cut, provider_error),
    *(crash, altered_argument, dropped_context, empty_search, stale_document),
)


def plant(row: Row, wordings: str = "seen", seed: int = 0) -> Iterator[tuple[str, Planted]]:
    """Each fault that the run has room for, after its name."""
    for planter in PLANTERS:
        plot = Plot(row, f"{row['id']} {planter.__name__} {seed}", wordings)
        if planted := planter(plot):
            yield planter.__name__, planted
