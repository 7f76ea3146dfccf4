"""Commands on a real disk with no room left: a small one, which only they can see."""

import json
import os
import subprocess
import sys
import zipfile
from contextlib import suppress
from pathlib import Path

import pytest

from spanjury_collector.store import open_store
from tests.collector.helpers import get, post, serve, span, traces


class SmallDisk:
    """It is mounted on the home in the namespace of a process that waits."""

    def __init__(self, pid, home):
        self.prefix = ["nsenter", f"--target={pid}", "-U", "-m", "--preserve-credentials", "-w"]
        self.home = Path(f"/proc/{pid}/root{home}")

    def fill(self):
        with suppress(OSError), (self.home / "filler").open("ab", 0) as filler:
            while True:
                filler.write(bytes(4096))

    def spanjury(self, *arguments, status=0):
        command = [*self.prefix, sys.executable, "-m", "spanjury_cli", *map(str, arguments)]
        done = subprocess.run(command, capture_output=True, text=True, timeout=120)
        assert done.returncode == status, done.stderr
        return done.stdout + done.stderr


@pytest.fixture
def disk(home):
    """With the sessions s0 to s3 stored, 1 MB each."""
    home.mkdir()
    script = 'mount -t tmpfs -o size=48m small "$SPANJURY_HOME" && echo mounted && exec cat'
    command = ["sh", "-c", 'exec unshare -Urm sh -c "$0"', script]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as holder:
        if not holder.stdout.readline():
            pytest.skip("needs Linux user namespaces to make a small disk")
        small = SmallDisk(holder.pid, home)
        spans = [span(f"s{n}", {"text": os.urandom(2**20).hex()}) for n in range(4)]
        Path("spans.pb").write_bytes(traces(*spans))
        small.spanjury("import", "spans.pb")
        yield small


def test_backup_and_delete_work_on_a_full_disk(disk, home):
    for session in ("s0", "s1"):
        disk.fill()
        assert "Deleted" in disk.spanjury("delete", "--session", session)
    disk.fill()
    assert f"the disk that holds {home}/store is full" in disk.spanjury(
        "import", "spans.pb", status=2
    )
    assert "no space left" in disk.spanjury("backup", home / "here.zip", status=2)
    disk.spanjury("backup", "elsewhere.zip")
    rows = zipfile.ZipFile("elsewhere.zip").read("otel_traces.jsonl").splitlines()
    assert sorted(json.loads(row)["SessionId"] for row in rows) == ["s2", "s3"]


def test_with_no_reserve_backup_works_and_delete_says_what_it_needs(disk):
    (disk.home / "store/reserve").unlink()
    disk.fill()
    assert "otel_traces 4" in disk.spanjury("backup", "elsewhere.zip")
    needed = disk.spanjury("delete", "--session", "s0", status=2).partition("free ")[2].split()[0]
    filler = disk.home / "filler"
    os.truncate(filler, filler.stat().st_size - int(needed) * 10**6)
    assert "Deleted" in disk.spanjury("delete", "--session", "s0")


def test_a_store_that_has_no_room_for_its_upgrade_is_still_backed_up(disk, home):
    outdate = (
        "from spanjury_collector.store import open_store\n"
        "with open_store() as store: store.command('TRUNCATE TABLE schema_versions')"
    )
    subprocess.run([*disk.prefix, sys.executable, "-c", outdate], check=True)
    disk.fill()
    assert f"{home}/store is full" in disk.spanjury("runs", "list", status=2)
    assert "otel_traces 4" in disk.spanjury("backup", "elsewhere.zip")
    (disk.home / "filler").unlink()
    disk.spanjury("runs", "list")


def test_a_home_that_was_begun_on_a_full_disk_works_once_there_is_room(disk, home, monkeypatch):
    monkeypatch.setenv("SPANJURY_HOME", str(home / "new"))
    disk.fill()
    filler = disk.home / "filler"
    os.truncate(filler, filler.stat().st_size - 4 * 4096)
    assert "is full" in disk.spanjury("import", "spans.pb", status=2)
    filler.unlink()
    assert "Imported 4 spans" in disk.spanjury("import", "spans.pb")


def test_health_follows_the_disk_with_no_traffic(disk):
    with serve(prefix=disk.prefix) as server:
        assert get(server.http, "/healthz").status == 200
        disk.fill()
        unwell = get(server.http, "/healthz")
        assert (unwell.status, json.loads(unwell.body)["reason"]) == (503, "the disk is full")
        assert post(server.http, traces(span())).status == 503
        assert "Deleted" in disk.spanjury("delete", "--session", "s0")
        (disk.home / "filler").unlink()
        assert get(server.http, "/healthz").status == 200
        assert post(server.http, traces(span())).status == 200


def test_a_write_that_barely_began_does_not_spoil_later_ones(disk):
    with serve(prefix=disk.prefix) as server:
        disk.fill()
        filler = disk.home / "filler"
        os.truncate(filler, filler.stat().st_size - 4096)
        assert post(server.http, traces(span())).status == 503
        filler.unlink()
        assert post(server.http, traces(span())).status == 200


def test_health_fails_while_a_table_refuses_writes(home):
    with open_store() as store, serve() as server:
        assert post(server.http, traces(span())).status == 200
        store.command("ALTER TABLE otel_traces MODIFY SETTING parts_to_throw_insert = 1")
        assert post(server.http, traces(span())).status == 503
        assert get(server.http, "/healthz").status == 503
        store.command("ALTER TABLE otel_traces RESET SETTING parts_to_throw_insert")
        assert get(server.http, "/healthz").status == 200
