"""Let a reviewer change a case."""

import os
import shlex
import shutil
import subprocess
import tempfile
from pathlib import Path

from spanjury_collector.errors import UserError
from spanjury_collector.files import write_file
from spanjury_evaluator.datasets.appending import as_data, as_yaml
from spanjury_evaluator.datasets.files import load_cases
from spanjury_evaluator.domain.case import Case


def read_one_case(path: Path) -> Case:
    cases = load_cases([path])
    if len(cases) > 1:
        raise UserError(f"{path} holds {len(cases)} cases; a draft is one")
    return cases[0]


def edit_in_editor(case: Case) -> Case:
    editor = os.environ.get("VISUAL") or os.environ.get("EDITOR") or "vi"
    path = Path(tempfile.mkdtemp(prefix="spanjury-")) / "case.yaml"
    write_file(path, as_yaml(as_data(case)))
    try:
        subprocess.run([*shlex.split(editor), str(path)], check=True)
    except (OSError, ValueError, subprocess.CalledProcessError):
        shutil.rmtree(path.parent)
        raise UserError(f"the editor {editor!r} failed; set EDITOR, or use --from FILE") from None
    try:
        edited = read_one_case(path)
    except UserError as error:
        raise UserError(f"{error}\nYour edit is kept; fix it and use --from {path}") from None
    shutil.rmtree(path.parent)
    return edited
