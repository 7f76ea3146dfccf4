"""Writes today's formats to tests/formats/VERSION: `python -m tests.formats.make [FOLDER]`.

Run it when a format is released. After that its folder never changes, so that later releases are
tested against the bytes that users really have.
"""

import getpass
import json
import os
import socket
import subprocess
import sys
import tarfile
import tempfile
import zipfile
from pathlib import Path

from spanjury_collector.store import open_store
from spanjury_collector.store.migrations import latest_version, tables
from spanjury_evaluator.services.production.feedback import Rating, record_rating
from tests.collector.helpers import traces
from tests.services.production.traffic import turn

AGENT = """
import spanjury

@spanjury.tool
def get_order(order: int) -> dict:
    if order == 404:
        raise RuntimeError("仓库超时")
    return {"state": "已发货"}

def answer(text: str) -> str:
    return get_order(int(text.split()[-1]))["state"]
"""
CASES = [
    {"id": "sent", "userInput": "查订单 9007199254740993", "expectedContains": ["已发货"]},
    {"id": "broken", "userInput": "查订单 404", "expectedContains": ["已发货"]},
]
# The store's files that hold no data: locks, its last port and token, and its output.
TRANSIENT = {"address", "lease", "owner", "migration", "log", "status", "tmp", "__cache__"}
# A home makes these anew: its secrets, and the room that it keeps for a full disk.
TRANSIENT |= {"token", "reserve"}


def spanjury(*args):
    subprocess.run([sys.executable, "-P", "-m", "spanjury_cli", *map(str, args)], check=True)


def use_it():
    """A run, a baseline, two sampled sessions, a rating and a draft."""
    Path("agent.py").write_text(AGENT, "utf-8")
    Path("cases.json").write_text(json.dumps(CASES))
    with open_store() as store:
        spanjury("run", "--agent", "agent.py:answer", "--dataset", "cases.json", "--name", "first")
        spanjury("baseline", "set", "first")
        sessions = *turn("good", "你好"), *turn("bad", "Where is my parcel?", error=True)
        store.ingest("traces", traces(*sessions, resource={"service.name": "shop"}))
        record_rating(store, Rating(session_id="bad", positive=False, comment="没用"))
        spanjury("sample", "--once", "--rate", 1, "--quiet-seconds", 0)
        spanjury("to-case", "bad", "--contains", "parcel")
        spanjury("runs", "export", "first", "--output", "run.json")
        # A claim names its machine. So does a run under way, in rows that a merge replaces.
        store.command("TRUNCATE TABLE sampler_claims")
        for table in tables(store):
            store.command(f"OPTIMIZE TABLE {table} FINAL")
        spanjury("backup", "backup.zip")


def pack(home, archive):
    def anonymous(member):
        if Path(member.name).name in TRANSIENT:
            return None
        return member.replace(uid=0, gid=0, uname="", gname="", deep=False)

    with tarfile.open(archive, "w:xz") as tar:
        tar.add(home, "home", filter=anonymous)


def check_anonymous(scratch):
    texts = {"run.json": Path("run.json").read_bytes()}
    with zipfile.ZipFile("backup.zip") as backup, tarfile.open("home.tar.xz") as tar:
        texts |= {name: backup.read(name) for name in backup.namelist()}
        for each in tar:
            data = tar.extractfile(each).read() if each.isfile() else each.linkname.encode()
            texts[each.name] = data
    places = scratch, Path(__file__).parents[2], sys.prefix, f"/{getpass.getuser()}/"
    for mark in (*map(str, places), f'"{socket.gethostname()}"'):
        if found := [name for name, text in texts.items() if mark.encode() in text]:
            sys.exit(f"{mark} appears in {', '.join(found)}")


def main():
    usual = Path(__file__).with_name(str(latest_version()))
    target = Path(sys.argv[1] if sys.argv[1:] else usual).resolve()
    for name in [name for name in os.environ if name.startswith(("SPANJURY_", "OTEL_"))]:
        del os.environ[name]
    with tempfile.TemporaryDirectory() as scratch:
        os.chdir(scratch)
        use_it()
        # The replaced rows may still lie on disk, so the home to keep is a fresh one.
        os.environ["SPANJURY_HOME"] = "fresh"
        spanjury("restore", "backup.zip")
        spanjury("index")  # so that later releases meet an index that is not theirs
        pack("fresh", "home.tar.xz")
        check_anonymous(scratch)
        target.mkdir(exist_ok=True)
        for name in ("home.tar.xz", "backup.zip", "run.json"):
            (target / name).write_bytes(Path(name).read_bytes())


if __name__ == "__main__":
    main()
