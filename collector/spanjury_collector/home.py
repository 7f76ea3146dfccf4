"""The folder that holds the embedded store, the access token and the caches."""

import fcntl
import os
import secrets
import stat
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from spanjury_collector.errors import UserError
from spanjury_collector.files import reporting_write_errors


def home_folder() -> Path:
    """Where the home is, whether or not it exists yet."""
    return Path(os.environ.get("SPANJURY_HOME") or ".spanjury").expanduser().absolute()


def make_home(home: Path | None = None) -> Path:
    """Create the home if need be, and make it private unless it has other uses."""
    home = (home or home_folder()).absolute()
    with _reporting(home):
        home.mkdir(mode=0o700, parents=True, exist_ok=True)
    if not _has_other_uses(home):
        with suppress(OSError):  # what we keep in it is private by itself
            _make_private(home)
            if not any(home.iterdir()):  # the user's own files are not ours to hide from git
                _ignore_in_git(home)
    return home


def private_folder(name: str, home: Path | None = None) -> Path:
    """A folder in the home that only this user can open and git ignores, whatever the home is."""
    folder = make_home(home) / name
    with _reporting(folder.parent):
        folder.mkdir(mode=0o700, exist_ok=True)
        _make_private(folder)
    with suppress(OSError):  # a full disk must not keep the store shut
        _ignore_in_git(folder)
    return folder


def home_token(home: Path | None = None) -> str:
    """The token that guards this home's data when the user has set none. It is made once."""
    path = private_folder("access", home) / "token"
    with (
        reporting_write_errors(path),
        os.fdopen(os.open(path, os.O_RDWR | os.O_CREAT, 0o600), "r+") as file,
    ):
        fcntl.flock(file, fcntl.LOCK_EX)  # two commands that start together must agree
        if not (token := file.read().strip()):
            file.write(token := secrets.token_hex(24))
    return token


def _has_other_uses(folder: Path) -> bool:
    """Whether it is another user's or everyone's, or holds the user's work or home directory."""
    status, real = folder.stat(), folder.resolve()
    places = (Path.cwd(), Path(os.environ.get("HOME", "/")).resolve())
    shared = status.st_uid != os.geteuid() or status.st_mode & stat.S_ISVTX
    return bool(shared) or any(place.is_relative_to(real) for place in places)


def _make_private(folder: Path) -> None:
    if folder.stat().st_mode & 0o077:
        folder.chmod(0o700)


def _ignore_in_git(folder: Path) -> None:
    rules = folder / ".gitignore"
    if not rules.exists() or not rules.stat().st_size:
        rules.write_text("*\n")


@contextmanager
def _reporting(path: Path) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise UserError(
            "cannot use {path} as the home folder: {reason}", path=path, reason=error.strerror
        ) from error
