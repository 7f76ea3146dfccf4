"""`spanjury serve` under faults: no acknowledged span is lost, and no start needs repair."""

import http.client
import json
import os
import random
import signal
import socket
import subprocess
import threading
import time
from contextlib import contextmanager, suppress
from pathlib import Path

import psutil
import pytest

from spanjury_collector.store import open_store
from tests.collector.helpers import get, post, serve, span, store_process, traces


@contextmanager
def load(url, acknowledged):
    """Send from several threads, and note the span ids of each request that got a 200."""
    stop, flowing = threading.Event(), threading.Event()

    def send():
        while not stop.is_set():
            spans = [span("load", {"text": os.urandom(200).hex()}) for _ in range(20)]
            with suppress(OSError, http.client.HTTPException):
                if post(url, traces(*spans)).status == 200:
                    acknowledged.update(each.span_id.hex() for each in spans)
                    flowing.set()

    senders = [threading.Thread(target=send) for _ in range(4)]
    for sender in senders:
        sender.start()
    try:
        assert flowing.wait(60)
        yield
    finally:
        stop.set()
        for sender in senders:
            sender.join()


def stored(store):
    ids = [id for (id,) in store.table("SELECT SpanId FROM spans")[1]]
    assert len(ids) == len(set(ids))
    return set(ids)


def test_twenty_kills_under_load(home):
    acknowledged, delays = set(), random.Random(1)
    for _ in range(20):
        with serve() as server, load(server.http, acknowledged):
            time.sleep(delays.uniform(0, 0.3))
            server.process.send_signal(signal.SIGSTOP)  # or it would start another store
            victims = *psutil.Process(server.process.pid).children(), server.process
            assert store_process(server.process.pid) in victims
            for victim in victims:
                victim.kill()
    with open_store() as store:
        assert acknowledged <= stored(store)


def test_the_store_dies_and_comes_back_then_sigterm(home):
    acknowledged = set()
    with serve() as server, load(server.http, acknowledged):
        for _ in range(2):
            store_process(server.process.pid).kill()
            before = len(acknowledged)
            while len(acknowledged) < before + 200:
                time.sleep(0.02)
        server.process.terminate()
        assert server.process.wait(60) == 0
    with open_store() as store:
        assert acknowledged <= stored(store)


def test_a_server_that_is_away_gives_503_until_it_is_back(store):
    """The collector reaches the store by URL, through a relay that we can cut."""
    port, token = store.connection.target.address()
    up = threading.Event()

    def pump(source, sink):
        with suppress(OSError):
            while (data := source.recv(65536)) and up.is_set():
                sink.sendall(data)
            sink.shutdown(socket.SHUT_RDWR)
        source.close()

    def relay(listener):
        with suppress(OSError):
            while True:
                ends = listener.accept()[0], socket.create_connection(("127.0.0.1", port))
                for pair in (ends, ends[::-1]):
                    threading.Thread(target=pump, args=pair, daemon=True).start()

    with socket.create_server(("127.0.0.1", 0)) as listener:
        threading.Thread(target=relay, args=(listener,), daemon=True).start()
        url = f"http://default:{token}@127.0.0.1:{listener.getsockname()[1]}"
        request = traces(*(span() for _ in range(100)))
        up.set()
        with serve(env={"SPANJURY_CLICKHOUSE_URL": url}) as server:
            up.clear()
            assert post(server.http, request).status == 503
            assert get(server.http, "/healthz").status == 503
            up.set()
            assert post(server.http, request).status == 200
            assert get(server.http, "/healthz").status == 200
    assert len(stored(store)) == 100


def test_a_full_disk_gives_503_until_there_is_room(home):
    home.mkdir()
    script = 'mount -t tmpfs -o size=16m small "$SPANJURY_HOME" && exec "$@"'
    small_disk = ["unshare", "-Urm", "sh", "-c", script, "sh"]  # seen only by the command
    try:
        subprocess.run([*small_disk, "true"], check=True, capture_output=True)
    except (OSError, subprocess.CalledProcessError):
        pytest.skip("needs Linux user namespaces to make a small disk")
    acknowledged = set()
    with serve(prefix=small_disk) as server:
        inside = Path(f"/proc/{server.process.pid}/root{home}")
        with load(server.http, acknowledged):
            with suppress(OSError), (inside / "filler").open("wb", 0) as filler:
                while True:
                    filler.write(bytes(65536))
            while not json.loads(get(server.http, "/healthz").body)["refused_requests"][
                "store_unavailable"
            ]:
                time.sleep(0.05)
        big = span(attributes={"text": os.urandom(2**20).hex()})
        assert b"No space left" in post(server.http, traces(big)).body
        store_process(server.process.pid).kill()  # it must also start again on the full disk
        assert post(server.http, traces(big)).status == 503
        (inside / "filler").unlink()
        assert post(server.http, traces(big)).status == 200
        port, token = (inside / "store" / "address").read_text().split()
        with open_store(url=f"http://default:{token}@127.0.0.1:{port}") as store:
            assert acknowledged | {big.span_id.hex()} <= stored(store)


def test_children_end_with_serve_even_after_kill_9(home):
    Path("spanjury.yaml").write_text("sampling: {rate: 0.5}")
    with serve(dashboard=True) as server:
        children = psutil.Process(server.process.pid).children()
        assert get(server.http, "/healthz").status == 200
        server.process.kill()
    assert len(children) == 4  # the store, the dashboard, the indexer and the sampler
    deadline = time.monotonic() + 60
    while time.monotonic() < deadline and (children := list(filter(alive, children))):
        time.sleep(0.1)
    assert children == []


def alive(process):
    with suppress(psutil.NoSuchProcess):
        return process.status() != psutil.STATUS_ZOMBIE


@pytest.mark.parametrize("flag", ["--grpc-port", "--http-port", "--dashboard-port"])
def test_a_port_in_use_is_one_line(cli, flag):
    with socket.create_server(("127.0.0.1", 0)) as taken:
        port = taken.getsockname()[1]
        ports = {"--grpc-port": 0, "--http-port": 0, "--dashboard-port": 0, flag: port}
        error = cli("serve", *(f"{name}={n}" for name, n in ports.items()), status=2).stderr
    assert error.count("\n") == 1
    assert str(port) in error
    assert "in use" in error
