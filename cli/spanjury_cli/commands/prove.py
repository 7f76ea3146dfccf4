"""Testing causes by replay: `prove` with the agent, and `ask` with a stored prompt alone."""

from pathlib import Path
from typing import Annotated

import typer
from typer import Option

from spanjury_cli.commands.options import Cassette, RecordFlag, Reference
from spanjury_cli.output import JsonFlag, print_json, reserve_stdout, say
from spanjury_collector.errors import UserError

app = typer.Typer()


@app.command()
def prove(
    reference: Reference = "latest",
    cases: Annotated[
        list[str] | None, Option("--case", help="Repeatable. [default: one of each issue]")
    ] = None,
    trials: Annotated[
        int | None, Option(min=1, max=100, help="The most plays of each kind. [default: 6]")
    ] = None,
    real_tools: Annotated[
        bool, Option("--real-tools", help="Let the tools run that ran in the case itself.")
    ] = False,
    value: Annotated[
        str | None, Option(help="The right value for the cause's step, or @FILE.")
    ] = None,
    step: Annotated[str | None, Option(help="The span that --value is for, if another.")] = None,
    cassette: Cassette = None,
    record: RecordFlag = False,
    as_json: JsonFlag = False,
) -> None:
    """Test the causes of a run's failures by replay.

    Each case is played again with the suspected step corrected, and unchanged as a control.
    """
    from spanjury_cli.render.progress import counting
    from spanjury_cli.render.proof import print_proofs
    from spanjury_collector.store import open_store
    from spanjury_evaluator.services.runs.proving import ProofRequest, plan_proofs

    options = trials, real_tools, cassette, record, _text(value), step
    results = reserve_stdout()
    with open_store() as store:
        proving = plan_proofs(store, ProofRequest(reference, cases or (), *options))
        if count := len(proving.cases):
            usual, most = proving.model_calls
            calls = f"about {usual} model calls, or about {most} if no result is plain"
            if cassette and not record:
                calls = f"about {usual} model calls, which the cassette answers"
            say(f"Proving {count} case{'s' * (count > 1)} of run {proving.run.id}: {calls}.")
        with counting("Proving") as progress:
            proved = proving.carry_out(progress)
    with results:
        if as_json:
            print_json({"run": proving.run.id, "cases": [each.proof for each in proved]})
        else:
            print_proofs(proving.run, proved)


@app.command()
def ask(
    session_id: Annotated[str, typer.Argument(help="A session id, or a trace id.")],
    step: Annotated[str | None, Option(help="A model call's span. [default: the last]")] = None,
    system: Annotated[str | None, Option(help="Another system prompt, or @FILE.")] = None,
    swaps: Annotated[
        list[str] | None,
        Option("--replace", metavar="OLD=>NEW", help="Change a text of the prompt. Repeatable."),
    ] = None,
    model: Annotated[str | None, Option(help="[default: the one that was called]")] = None,
    times: Annotated[int, Option(min=1, max=20, help="How many replies to get.")] = 1,
    as_json: JsonFlag = False,
) -> None:
    """Ask the model a stored prompt again, as it was or edited. No agent or tool runs.

    It calls OPENAI_BASE_URL with OPENAI_API_KEY, or else the judge's endpoint.
    """
    from spanjury_cli.render.proof import print_replies
    from spanjury_collector.store import open_store
    from spanjury_evaluator.services.asking import Question, ask_again
    from spanjury_evaluator.services.settings import load_settings

    parts = [each.partition("=>") for each in swaps or ()]
    if not all(arrow for _, arrow, _ in parts):
        raise UserError("write --replace 'OLD=>NEW'")
    pairs = [(old, new) for old, _, new in parts]
    question = Question(session_id, step, _text(system), pairs, model, times)
    with open_store() as store:
        asked = ask_again(store, question, load_settings())
    print_json(asked) if as_json else print_replies(asked)
    if asked.has_masks:
        say("The stored prompt has masked values, and the model got the masks.")


def _text(given: str | None) -> str | None:
    """The text itself, or that of the file after an @."""
    if given is None or not given.startswith("@"):
        return given
    from spanjury_evaluator.services.asking import read_value

    return read_value(Path(given[1:]))
