"""The folder that holds the embedded store and the caches."""

import os
from pathlib import Path

from spanjury_collector.errors import UserError


def home_folder() -> Path:
    """Where the home is, whether or not it exists yet."""
    return Path(os.environ.get("SPANJURY_HOME") or ".spanjury").expanduser().absolute()


def make_home(home: Path | None = None) -> Path:
    """Create the home if need be: private to the user, and ignored by git."""
    home = (home or home_folder()).absolute()
    try:
        home.mkdir(mode=0o700, parents=True, exist_ok=True)
        if not any(home.iterdir()):  # a folder with other things in it is not ours to hide
            home.chmod(0o700)
            (home / ".gitignore").write_text("*\n")
    except OSError as error:
        raise UserError(f"cannot use {home} as the home folder: {error.strerror}") from error
    return home
