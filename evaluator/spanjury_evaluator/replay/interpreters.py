"""Which Python runs an agent."""

import json
import os
import shlex
import shutil
import sys
from collections.abc import Iterator
from importlib.metadata import distribution
from pathlib import Path
from urllib.parse import unquote, urlsplit

from spanjury.masking import mask
from spanjury_collector.errors import UserError
from spanjury_evaluator.replay.plan import Plan


def interpreters(plan: Plan) -> list[Path]:
    """The one that the user named, or else those to try: the project's first, and ours last."""
    if plan.request.python:
        return [_named(plan.request.python, plan.cwd)]
    if plan.setup.python:
        return [_named(plan.setup.python, plan.settings.folder)]
    source = (plan.setup.target or "").rpartition(":")[0]
    beside_agent = (plan.folder / source).parent if source.endswith(".py") else plan.folder
    active = (os.environ.get(name) for name in ("VIRTUAL_ENV", "CONDA_PREFIX"))
    environments = [
        *_nearest(beside_agent.resolve()),
        *_nearest(plan.settings.file.parent if plan.settings.file else plan.cwd),
        *(Path(folder) for folder in active if folder),
    ]
    found = [python for each in environments if (python := each / "bin" / "python").is_file()]
    ours = Path(sys.executable)
    return list(dict.fromkeys(ours if is_ours(python) else python for python in (*found, ours)))


def is_ours(python: Path) -> bool:
    """Only the folder is resolved: every environment's interpreter links to the same file."""
    ours = Path(sys.executable)
    return python.parent.resolve() == ours.parent.resolve() and python.samefile(ours)


def activating(python: Path) -> dict[str, str]:
    """The variables under which an agent that runs `python` or a script gets its own."""
    if is_ours(python):
        return {}
    variables = {"PATH": os.pathsep.join([str(python.parent), *os.get_exec_path()])}
    if (python.parent.parent / "pyvenv.cfg").is_file():
        variables["VIRTUAL_ENV"] = str(python.parent.parent)
    return variables


def lacks_sdk(python: Path) -> str:
    """What to do about it. The SDK comes from where this command came from."""
    origin = json.loads(distribution("spanjury").read_text("direct_url.json") or "{}")
    if git := origin.get("vcs_info"):
        url = f"git+{mask(origin['url'])}@{git['commit_id']}"
        source = f"spanjury-sdk @ {url}#subdirectory=instrumentation"
    elif "dir_info" in origin:
        source = str(Path(unquote(urlsplit(origin["url"]).path), "instrumentation"))
    else:
        source = "PATH/TO/SPANJURY/instrumentation"
    if (python.parent / "pip").exists():
        command = [str(python), "-m", "pip", "install", source]
    else:
        command = ["uv", "pip", "install", "--python", str(python), source]
    return (
        f"{python} lacks this version of spanjury-sdk, which needs Python 3.11 or newer; "
        f"install it with `{shlex.join(command)}`"
    )


def _named(given: Path, folder: Path) -> Path:
    """An interpreter, an environment's folder, or a command on the PATH."""
    path = (folder / given.expanduser()).absolute()
    if path.is_dir():
        path = path / "bin" / "python"
    if found := shutil.which(path) or (len(given.parts) == 1 and shutil.which(given)):
        return Path(found).absolute()
    raise UserError(
        "cannot run the agent with {given}: there is no interpreter at {path}",
        given=given,
        path=path,
    )


def _nearest(folder: Path) -> Iterator[Path]:
    """Anyone can put a `.venv` in a shared folder above the project, so its owner is checked."""
    if not folder.is_dir():
        return
    owners = {0, os.getuid(), folder.stat().st_uid}
    for above in (folder, *folder.parents):
        for environment in (above / ".venv", above / "venv"):
            is_there = os.access(environment / "bin" / "python", os.X_OK)
            if is_there and environment.lstat().st_uid in owners:
                yield environment
                return
