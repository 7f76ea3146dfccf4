"""Writing a file so that a full disk or a crash leaves the old one as it was."""

import errno
import os
import secrets
import stat
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import BinaryIO

from spanjury_collector.errors import UserError

# Names such as /dev/stdout stand for something that is open already, even if that is a file.
_DESCRIPTOR_FOLDERS = (Path("/dev"), Path("/dev/fd"), Path("/proc/self/fd"))


def write_file(path: Path, content: str | bytes) -> None:
    """Create or replace a file, whole or not at all. Text is written as UTF-8."""
    data = content.encode() if isinstance(content, str) else content
    with reporting_write_errors(path):
        if path.absolute().parent in _DESCRIPTOR_FOLDERS or (path.exists() and not path.is_file()):
            with path.open("ab") as stream:  # a pipe or a device has nothing to replace
                stream.write(data)
            return
        try:
            with replacing(path) as draft:
                draft.write(data)
        except OSError as error:
            # The file is ours but its folder is not, or it is mounted alone into a container.
            if error.errno not in (errno.EACCES, errno.EPERM, errno.EROFS, errno.EBUSY):
                raise
            if not path.exists():
                raise
            _overwrite(path, data)


@contextmanager
def replacing(path: Path, mode: int = 0o666) -> Iterator[BinaryIO]:
    """Yield a draft that takes the file's place in one step, unless the block raises.

    A symbolic link stays one. An existing file keeps its permissions and, where the system allows
    it, its owner; a new one gets `mode` less the umask. The draft's `name` has the file's suffix.
    """
    target = Path(os.path.realpath(path))
    old = None
    with suppress(FileNotFoundError):
        old = target.stat()
        target.open("ab").close()  # raises for a read-only file, which must stay as it is
    draft = target.with_name(f".spanjury-{secrets.token_hex(6)}{path.suffix}")
    permissions = 0o600 if old else mode
    try:
        with open(draft, "xb", opener=lambda name, how: os.open(name, how, permissions)) as file:
            if old:
                with suppress(OSError):  # not every user, nor every file system, can do these
                    os.fchown(file.fileno(), old.st_uid, old.st_gid)
                with suppress(OSError):
                    os.fchmod(file.fileno(), stat.S_IMODE(old.st_mode))
            yield file
            file.flush()
            os.fsync(file.fileno())
        draft.replace(target)
    except BaseException:
        with suppress(OSError):
            draft.unlink()
        raise


@contextmanager
def reporting_write_errors(path: Path) -> Iterator[None]:
    """Name the user's file in an error, and not our draft of it."""
    try:
        yield
    except BrokenPipeError:  # the reader has had enough, as with `| head`
        raise
    except OSError as error:
        raise UserError(
            "cannot write {path}: {reason}", path=path, reason=(error.strerror or "error").lower()
        ) from None


def _overwrite(path: Path, data: bytes) -> None:
    """Write in place. The file grows first, so a full disk stops this before any old byte goes."""
    size = path.stat().st_size
    try:
        with path.open("ab") as file:
            file.write(data[size:])
    except OSError:
        os.truncate(path, size)
        raise
    with path.open("r+b") as file:
        file.write(data[:size])
        file.truncate(len(data))
        os.fsync(file.fileno())
