"""Cases as text that a reviewer reads and changes, in an editor or on a page."""

import os
import shlex
import shutil
import subprocess
import tempfile
from collections.abc import Iterable
from pathlib import Path

from spanjury_collector.errors import UserError
from spanjury_collector.files import write_file
from spanjury_collector.phrases import Phrase
from spanjury_evaluator.datasets.appending import as_data, as_yaml
from spanjury_evaluator.datasets.attachments import abridged, with_each
from spanjury_evaluator.datasets.files import load_cases
from spanjury_evaluator.datasets.formats.source import Unreadable
from spanjury_evaluator.datasets.formats.yaml_text import parse_yaml
from spanjury_evaluator.datasets.parsing import parse_case
from spanjury_evaluator.domain.case import Case
from spanjury_evaluator.services.drafts import Draft


def as_file(cases: Iterable[Case]) -> dict[str, object]:
    """What a JSON file of these cases holds."""
    return {"cases": [as_data(case) for case in cases]}


def draft_as_yaml(draft: Draft) -> str:
    about = draft.model_dump(mode="json", exclude={"case"}, exclude_none=True)
    return as_yaml(about | {"case": with_each(draft.case, abridged).model_dump(mode="json")})


def case_as_yaml(case: Case) -> str:
    return as_yaml(as_data(with_each(case, abridged)))


def case_from_yaml(text: str) -> Case:
    try:
        documents = parse_yaml(text).value
    except Unreadable as error:
        why = error.phrase
        raise UserError(
            Phrase("Line {n}: {why}", n=error.line, why=why) if error.line else why
        ) from None
    if len(documents) != 1:
        raise UserError("Write exactly one case.")
    return parse_case(documents[0])


def read_one_case(path: Path) -> Case:
    cases = load_cases([path])
    if len(cases) > 1:
        raise UserError("{path} holds {n} cases; a draft is one", path=path, n=len(cases))
    return cases[0]


def edit_in_editor(case: Case) -> Case:
    editor = os.environ.get("VISUAL") or os.environ.get("EDITOR") or "vi"
    path = Path(tempfile.mkdtemp(prefix="spanjury-")) / "case.yaml"
    write_file(path, case_as_yaml(case))
    try:
        subprocess.run([*shlex.split(editor), str(path)], check=True)
    except (OSError, ValueError, subprocess.CalledProcessError):
        shutil.rmtree(path.parent)
        raise UserError(
            "the editor {editor!r} failed; set EDITOR, or use --from FILE", editor=editor
        ) from None
    try:
        edited = read_one_case(path)
    except UserError as error:
        raise UserError(
            "{error}\nYour edit is kept; fix it and use --from {path}",
            error=error.phrase,
            path=path,
        ) from None
    shutil.rmtree(path.parent)
    return edited
