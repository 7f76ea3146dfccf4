"""Check case files, and review drafts."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from spanjury_cli.help import Commands
from spanjury_cli.output import JsonFlag, print_json, say
from spanjury_collector.errors import UserError
from spanjury_collector.phrases import Phrase

if TYPE_CHECKING:
    from spanjury_evaluator.services.drafts import Drafts

app = typer.Typer()
dataset = typer.Typer(cls=Commands, help="Work with case files.", no_args_is_help=True)
drafts = typer.Typer(
    cls=Commands, help="Review generated and recorded cases.", no_args_is_help=True
)
app.add_typer(dataset, name="dataset")
app.add_typer(drafts, name="drafts")

DraftId = Annotated[str, typer.Argument(metavar="ID", help="A draft's id, or the start of it.")]
DraftIds = Annotated[list[str] | None, typer.Argument(metavar="ID...", show_default=False)]
AllFlag = Annotated[bool, typer.Option("--all", help="Every draft that awaits review.")]


@dataset.command()
def check(
    paths: Annotated[list[Path], typer.Argument(metavar="FILE...", help="Files or folders.")],
    as_json: JsonFlag = False,
) -> None:
    """Validate cases, and point out those that would prove little."""
    from spanjury_cli.render.datasets import print_check
    from spanjury_evaluator.services.dataset_checks import check_dataset

    notices: list[Phrase] = []
    cases, warnings = check_dataset(paths, notices)
    for notice in notices:
        say(f"notice: {notice}")
    for warning in warnings:
        say(f"warning: {warning}")
    if as_json:
        from spanjury_evaluator.services.editing import as_file

        print_json(as_file(cases))
    else:
        print_check(cases, len(warnings))


@dataset.command()
def script(
    run: Annotated[str, typer.Argument(help="A run with simulated users.")],
    to: Annotated[Path, typer.Option(metavar="FILE", help="The dataset file to add them to.")],
    cases: Annotated[
        list[str] | None, typer.Option("--case", help="This case, even if it failed.")
    ] = None,
    as_json: JsonFlag = False,
) -> None:
    """Save a run's simulated conversations that passed as scripted cases."""
    from spanjury_evaluator.services.editing import as_file
    from spanjury_evaluator.services.scripting import save_scripted

    saved = save_scripted(run, cases or (), to)
    if as_json:
        print_json(as_file(saved))
        return
    for case in saved:
        print(f"Added {case.id} to {to}")


@contextmanager
def _open_drafts() -> Iterator["Drafts"]:
    from spanjury_collector.store import open_store
    from spanjury_evaluator.services.drafts import Drafts

    with open_store() as store:
        yield Drafts(store)


def _chosen(kept: "Drafts", ids: list[str] | None, every: bool) -> list[str]:
    if bool(ids) == every:
        raise UserError("give the ids of the drafts, or --all")
    return ids or [draft.id for draft in kept.all()]


@drafts.command("list")
def list_drafts(
    reviewed: Annotated[bool, typer.Option("--reviewed", help="Reviewed drafts too.")] = False,
    as_json: JsonFlag = False,
) -> None:
    """List the drafts that await review."""
    from spanjury_cli.render.datasets import print_drafts

    with _open_drafts() as kept:
        found = kept.all(None) if reviewed else kept.all()
    if as_json:
        print_json(found)
    else:
        print_drafts(found)


@drafts.command()
def show(draft_id: DraftId, as_json: JsonFlag = False) -> None:
    """Show one draft in full."""
    from spanjury_evaluator.services.editing import draft_as_yaml

    with _open_drafts() as kept:
        [draft] = kept.find([draft_id])
    if as_json:
        print_json(draft)
    else:
        print(draft_as_yaml(draft), end="")


@drafts.command()
def approve(
    ids: DraftIds = None,
    to: Annotated[Path | None, typer.Option(metavar="FILE", help="The dataset file.")] = None,
    every: AllFlag = False,
) -> None:
    """Add drafts to a dataset file."""
    with _open_drafts() as kept:
        approved = kept.approve(_chosen(kept, ids, every), to)
    for draft in approved:
        print(f"Added {draft.case.id} to {draft.dataset}")
    if not approved:
        say("No drafts await review.")


@drafts.command()
def edit(
    draft_id: DraftId,
    source: Annotated[
        Path | None, typer.Option("--from", metavar="FILE", help="Take the case from a file.")
    ] = None,
) -> None:
    """Change a draft's case in $EDITOR."""
    from spanjury_evaluator.services.editing import edit_in_editor, read_one_case

    with _open_drafts() as kept:
        [draft] = kept.unapproved([draft_id])
    case = read_one_case(source) if source else edit_in_editor(draft.case)
    with _open_drafts() as kept:
        kept.edit(draft.id, case)
    print(f"Saved. To add it to a dataset: spanjury drafts approve {draft.id}")


@drafts.command()
def reject(ids: DraftIds = None, every: AllFlag = False) -> None:
    """Drop drafts. They are not proposed again."""
    with _open_drafts() as kept:
        print(f"Rejected {len(kept.reject(_chosen(kept, ids, every)))}")
