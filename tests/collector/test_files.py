"""A file that a command writes is whole, or else the old one is still there."""

import os
import resource
import subprocess
import sys
import threading
from contextlib import contextmanager

import pytest
from hypothesis import given
from hypothesis import strategies as st

from spanjury_collector import files
from spanjury_collector.errors import UserError
from spanjury_collector.files import write_file


@contextmanager
def files_limited_to(size):
    before = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (size, before[1]))
    try:
        yield
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, before)


def test_a_failed_write_leaves_the_old_file_and_no_draft(tmp_path):
    path = tmp_path / "baseline.json"
    path.write_text("old")
    with pytest.raises(UserError, match=r"baseline\.json: file too large"), files_limited_to(999):
        write_file(path, "new" * 10_000)
    assert path.read_text() == "old"
    assert list(tmp_path.iterdir()) == [path]


def test_a_file_that_cannot_be_swapped_survives_a_failed_write_too(tmp_path):
    path = tmp_path / "mounted.json"
    path.write_text("old")
    with pytest.raises(OSError, match="too large"), files_limited_to(999):
        files._overwrite(path, b"new" * 10_000)
    assert path.read_text() == "old"


@given(st.binary(), st.binary())
def test_writing_in_place_leaves_only_the_new_bytes(tmp_path_factory, old, new):
    path = tmp_path_factory.getbasetemp() / "in-place"
    path.write_bytes(old)
    files._overwrite(path, new)
    assert path.read_bytes() == new


def test_a_link_stays_a_link_and_the_file_keeps_its_mode(tmp_path):
    real, link = tmp_path / "real.json", tmp_path / "link.json"
    link.symlink_to(real)
    write_file(link, "first")
    (tmp_path / "ordinary").touch()
    assert real.stat().st_mode == (tmp_path / "ordinary").stat().st_mode
    real.chmod(0o640)
    write_file(link, "第二")
    assert link.is_symlink()
    assert (real.read_text("utf-8"), real.stat().st_mode & 0o777) == ("第二", 0o640)


def test_a_pipe_is_written_to_and_not_replaced(tmp_path):
    os.mkfifo(pipe := tmp_path / "pipe")
    writer = threading.Thread(target=write_file, args=(pipe, "through"))
    writer.start()
    assert pipe.read_text() == "through"
    writer.join()
    assert pipe.is_fifo()


def test_standard_output_is_added_to_when_it_is_a_file(tmp_path):
    (log := tmp_path / "log").write_text("before ")
    script = "from spanjury_collector.files import *; write_file(Path('/dev/stdout'), 'after')"
    with log.open("a") as output:
        subprocess.run([sys.executable, "-c", script], stdout=output, check=True)
    assert log.read_text() == "before after"


@pytest.mark.parametrize(("name", "cause"), [(".", "is a directory"), ("no/file", "no such file")])
def test_an_error_names_the_file_that_was_asked_for(tmp_path, name, cause):
    with pytest.raises(UserError, match=f"cannot write {tmp_path / name}: {cause}"):
        write_file(tmp_path / name, "text")
