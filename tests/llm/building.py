"""Small sessions and replies for the judge's tests."""

import json

from spanjury_evaluator.domain.case import Case
from spanjury_evaluator.domain.trace import Chunk, EvalTrace, Retrieval, Turn
from spanjury_evaluator.metrics import judged

PASS = {"reasoning": "Fine.", "passed": True}


def turn(said="Where is my order?", answer="On its way.", chunks=None, **fields):
    if chunks is not None:
        search = Retrieval(span_id="r1", chunks=tuple(Chunk(text=text) for text in chunks))
        fields["retrievals"] = (search,)
    return Turn(input=said, output=answer, **fields)


def session(*turns, **labels):
    """A case with these labels, and its trace."""
    case = Case(user_input=turns[0].input or "", **labels)
    return case, EvalTrace(session_id="s", complete=True, turns=turns)


def completion(answer="On its way.", said="Where is my order?"):
    return judged.task_completion(*session(turn(said, answer)))


def many(count):
    return [completion(f"Answer {number}") for number in range(count)]


def data_of(request):
    return json.loads(request.messages[1]["content"].split("\n")[0])


def labelling(label_of):
    """A script that gives each item the label that `label_of(text)` returns."""

    def script(request):
        items = data_of(request)["items"]
        return {"items": [{"id": item["id"], "label": label_of(item["text"])} for item in items]}

    return script
