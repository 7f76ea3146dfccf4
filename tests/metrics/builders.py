"""Cases and traces in a line or two."""

import asyncio
from itertools import count

from spanjury_evaluator.diagnosis.scoring import Scorer
from spanjury_evaluator.domain import trace as model
from spanjury_evaluator.domain.case import Case
from spanjury_evaluator.domain.verdict import Verdict


def case(text="question", chain=(), **labels):
    if chain:
        turns = [{"user_input": t} if isinstance(t, str) else t for t in chain]
        text, labels["conversation_chain"] = turns[0]["user_input"], turns
    return Case.model_validate({"user_input": text, **labels})


def says(text, **labels):
    return {"user_input": text, **labels}


def want(name, **arguments):
    return {"name": name, "arguments": arguments}


def intent(*intents, skill=None):
    return "perception", model.Perception(span_id="", intents=intents, skill=skill)


def route(name):
    return "planning", model.Plan(span_id="", route=name)


def memory(context=None, turns=None):
    return "memory", model.Memory(span_id="", context=context, turns=turns)


def search(ok=True, **documents):
    chunks = [model.Chunk(id=id_, text=text) for id_, text in documents.items()]
    return "retrieval", model.Retrieval(query="q", chunks=chunks if ok else None, ok=ok)


def call(name, arguments=None, result="done", ok=True, mocked=False):
    failure = {"error": result} if ok is False else {"result": result}
    return "tool", model.ToolCall(name=name, arguments=arguments, ok=ok, mocked=mocked, **failure)


def chat(error=None):
    return "generation", model.ModelCall(span_id="", ok=error is None), error


def turn(text, answer, *actions, error=None, **fields):
    """The actions happen in the order given. Their span ids are `perception-0`, `tool-0`..."""
    steps, found, numbers = [], {}, {}
    for place, (module, record, *failure) in enumerate(actions):
        span_id = f"{module}-{next(numbers.setdefault(module, count()))}"
        found.setdefault(module, []).append(record.model_copy(update={"span_id": span_id}))
        step = {"span_id": span_id, "name": module, "module": module, "duration_ms": 1}
        failure = failure[0] if failure else getattr(record, "error", None)
        steps.append(model.Step(**step, start_ms=2 * place, error=failure))
    only = {"perception": "perception", "plan": "planning", "memory": "memory"}
    many = {"retrievals": "retrieval", "tool_calls": "tool", "calls": "generation"}
    known = {field: found[module][0] for field, module in only.items() if module in found}
    known |= {field: found.get(module, ()) for field, module in many.items()}
    known |= {"input": text, "output": answer, "error": error, "traced": bool(actions)}
    return model.Turn(**known | {"steps": steps, "span_id": "turn"} | fields)


def trace(*turns, complete=True, **fields):
    return model.EvalTrace(session_id="s", complete=complete, turns=turns, **fields)


def score(case, *turns, scorer=None, **fields):
    return asyncio.run((scorer or Scorer()).score(case, trace(*turns, **fields)))


def statuses(scored, *names):
    return [scored.verdicts[name].status for name in names]


class FixedJudge:
    """Passes everything but the metrics given. It tests the pass rule, not judging."""

    def __init__(self, **verdicts):
        self.verdicts, self.asked = verdicts, []

    async def answer(self, question):
        self.asked.append(question.prompt.name)
        given = self.verdicts.get(question.prompt.name, "pass")
        return given if isinstance(given, Verdict) else Verdict(status=given, reason="Judged.")
