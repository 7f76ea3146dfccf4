"""Commands that use the judge's model: checking it, calibrating it, and writing cases."""

from pathlib import Path
from typing import Annotated

import typer

from spanjury_cli.help import Commands
from spanjury_cli.output import JsonFlag, console, one_line, print_json, say
from spanjury_collector.errors import UserError

app = typer.Typer()
judge_app = typer.Typer(
    cls=Commands, help="Look at the judge and its prompts.", no_args_is_help=True
)
app.add_typer(judge_app, name="judge")


@judge_app.command()
def check(as_json: JsonFlag = False) -> None:
    """Put one right and one wrong answer to the judge, to see that it is set up."""
    from spanjury_cli.render.judges import spend_line
    from spanjury_evaluator.services.judges import check_judge
    from spanjury_evaluator.services.settings import load_settings

    verdicts, record = check_judge(load_settings())
    if as_json:
        print_json({"verdicts": verdicts, "judge": record})
    else:
        for name, verdict in verdicts.items():
            console().print(f"A {name} answer: {verdict.status}. {one_line(verdict.reason)}")
        console().print(f"{spend_line(record)}\nSettings accepted: {record.settings}")
    if [verdict.status for verdict in verdicts.values()] != ["pass", "fail"]:
        raise UserError(
            "{model} did not pass the right answer and fail the wrong one", model=record.model
        )


@judge_app.command()
def prompts(name: Annotated[str | None, typer.Argument(help="Print this one.")] = None) -> None:
    """List the judge's prompts with their versions, or print the text that you can replace."""
    from spanjury_evaluator.services.prompts import prompt_text, prompt_versions
    from spanjury_evaluator.services.settings import load_settings

    settings = load_settings().judge
    if name is not None:
        print(prompt_text(settings, name))
        return
    for each, version in prompt_versions(settings).items():
        print(f"{version}  {each}{'  (yours)' if each in settings.prompts else ''}")


@judge_app.command()
def clear_cache() -> None:
    """Forget every cached reply."""
    from spanjury_evaluator.services.erasure import forget_replies

    forget_replies()
    say("The judge's cache is empty.")


@app.command()
def calibrate(
    file: Annotated[
        Path | None, typer.Argument(help="People's labels. Without it, the stored reviews.")
    ] = None,
    metric: Annotated[str | None, typer.Option(help="The metric that the labels are for.")] = None,
    run: Annotated[str | None, typer.Option(help="Only this run's reviews.")] = None,
    rejudge: Annotated[
        bool, typer.Option("--rejudge", help="Put the reviewed cases to today's judge and prompts.")
    ] = False,
    limit: Annotated[int | None, typer.Option(min=1, help="Only the first rows.")] = None,
    as_json: JsonFlag = False,
) -> None:
    """Score the judge against people's verdicts or failing steps, beside a baseline."""
    from spanjury_cli.render.judges import print_calibration, spend_line
    from spanjury_cli.render.progress import counting
    from spanjury_evaluator.services.judges import calibrate_judge
    from spanjury_evaluator.services.settings import load_settings

    with counting("Judging") as progress:
        found, record = calibrate_judge(
            load_settings(), file, metric, run, rejudge=rejudge, limit=limit, progress=progress
        )
    if as_json:
        print_json({"calibrations": found, "spend": record})
        return
    for calibration in found:
        print_calibration(calibration)
    if record:
        console().print(spend_line(record))


@app.command()
def generate(
    sources: Annotated[
        list[str] | None, typer.Argument(help="Markdown, text or HTML files, folders or URLs.")
    ] = None,
    scenario: Annotated[
        str | None, typer.Option(help="What the agent does, with its tools and their arguments.")
    ] = None,
    types: Annotated[list[str] | None, typer.Option("--type", help="A dataset type.")] = None,
    categories: Annotated[
        list[str] | None, typer.Option("--category", help="A category of the rubric, or `all`.")
    ] = None,
    users: Annotated[
        bool, typer.Option("--users", help="Write goals and personas for simulated users.")
    ] = False,
    variants_of: Annotated[
        list[Path] | None, typer.Option(help="Write variants of the cases in this dataset.")
    ] = None,
    variants: Annotated[
        list[str] | None, typer.Option("--variant", help="paraphrase, emotional or typo.")
    ] = None,
    count: Annotated[
        int | None,
        typer.Option(min=1, max=2000, help="Cases in all (20), or variants of each kind (1)."),
    ] = None,
    language: Annotated[str | None, typer.Option(help="By default, the source's.")] = None,
    dataset: Annotated[
        Path | None, typer.Option(help="The file that they are meant for, and must not repeat.")
    ] = None,
    as_json: JsonFlag = False,
) -> None:
    """Have the judge's model write cases, as drafts for you to review."""
    from spanjury_cli.render.judges import print_generated
    from spanjury_cli.render.progress import counting
    from spanjury_evaluator.services.generation.tasks import generate_cases, generate_variants
    from spanjury_evaluator.services.settings import load_settings

    if variants_of and (sources or scenario or types or categories or users or language):
        raise UserError("--variants-of goes with --variant, --count and --dataset only")
    if variants and not variants_of:
        raise UserError("--variant needs --variants-of DATASET")
    settings = load_settings()
    with counting("Writing"):
        if variants_of:
            done = generate_variants(settings, variants_of, variants or (), count or 1, dataset)
        else:
            done = generate_cases(
                settings,
                sources or (),
                scenario,
                types=types or (),
                categories=categories or (),
                users=users,
                count=count or 20,
                language=language,
                dataset=dataset,
            )
    print_json(done) if as_json else print_generated(done)
    if done.faults and not done.drafts:
        raise UserError("the model wrote no usable case: {why}", why=next(iter(done.faults)))
