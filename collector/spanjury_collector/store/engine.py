"""The store process: chDB behind the part of ClickHouse's HTTP interface that our client uses.

Only one process can open a chDB folder, so every command goes through this one. `embedded.py`
starts it in the store's folder, and it ends when no client holds a lease.
"""

import base64
import errno
import fcntl
import hmac
import os
import re
import shutil
import socket
import sys
import tempfile
import threading
import time
from collections import deque
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, contextmanager, suppress
from http.server import BaseHTTPRequestHandler
from pathlib import Path
from typing import Any
from urllib.parse import parse_qsl, urlencode, urlsplit

import chdb

from spanjury_collector import disk

_CONNECTION = "clickhouse?" + urlencode({"config-file": Path(__file__).with_name("engine.xml")})
_NOT_SETTINGS = {
    "database",
    "client_protocol_version",
    "http_headers_progress_interval_ms",
    "query_id",
    "send_progress_in_http_headers",
    "wait_end_of_query",
}
_RESERVE_SECONDS = 5
_LEAST_ROOM = 256 << 10
_CHANGES_SCHEMA = re.compile(r"\s*(CREATE|ALTER|ATTACH|RENAME|EXCHANGE)\b", re.IGNORECASE)
_STREAMED = "FORMAT JSONEachRow"
_INSERT = re.compile(r"(INSERT INTO \S+(?: \([^)]*\))?)(.* FORMAT \w+)\n")


@contextmanager
def _session(fields: dict[str, str]) -> Iterator[Any]:
    """Each statement has a session of its own, so that no setting outlives it."""
    settings = {
        name: value.replace("\\", "\\\\").replace("'", "\\'")
        for name, value in fields.items()
        if not name.startswith("param_") and name not in _NOT_SETTINGS
    }
    with closing(chdb.connect(_CONNECTION)) as session:
        if database := fields.get("database"):
            session.query(f"USE `{database}`")
        if settings:
            session.query("SET " + ", ".join(f"{k} = '{v}'" for k, v in settings.items()))
        yield session


def _need_room() -> None:
    """chDB does not notice a failed write, and cannot start with half of a table's definition."""
    if disk.free_bytes(Path()) < _LEAST_ROOM:
        raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))


def _execute(sql: str, fields: dict[str, str]) -> bytes:
    if _CHANGES_SCHEMA.match(sql):
        _need_room()
    parameters = {k.removeprefix("param_"): v for k, v in fields.items() if k.startswith("param_")}
    with _session(fields) as session:
        return bytes(session.query(sql, "TabSeparated", params=parameters).bytes())


def _execute_within(limit: int, sql: str, fields: dict[str, str]) -> bytes:
    """Run a query, and refuse its result if that is over `limit` bytes.

    ClickHouse's own limit counts a constant column once, however many rows repeat it, and chDB
    builds a whole result in memory. So the result goes through a pipe, which we close at the limit.
    """
    select, _, form = sql.rpartition(" FORMAT ")
    reading, writing = os.pipe()

    def read() -> bytes:
        with os.fdopen(reading, "rb") as pipe:
            return pipe.read(limit + 1)

    with ThreadPoolExecutor(1) as reader:
        result = reader.submit(read)
        try:
            _execute(f"{select} INTO OUTFILE '/dev/fd/{writing}' APPEND FORMAT {form}", fields)
        finally:
            os.close(writing)
            if len(result.result()) > limit:
                raise RuntimeError(f"Code: 396. the result is over {limit} bytes")
    return result.result()


def _insert(target: str, source: str, data: Iterator[memoryview], fields: dict[str, str]) -> bytes:
    """chDB runs `INSERT ... SELECT FROM input()` only on a file."""
    try:
        if "otel_" in target and disk.is_lent(Path()):  # new spans must not take a deletion's room
            raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))
        with tempfile.TemporaryFile(dir=".") as file:
            file.writelines(data)
            file.seek(0)
            reply = _execute(f"{target} FROM INFILE '/dev/fd/{file.fileno()}' {source}", fields)
            _need_room()  # a disk that filled meanwhile may have cut the rows short
            return reply
    except RuntimeError:
        # A full disk can leave chDB's copy of otlp.proto empty, and so fail all later inserts.
        if any(not copy.stat().st_size for copy in Path().glob("__cache__/*")):
            _execute("SYSTEM DROP FORMAT SCHEMA CACHE", {})
        raise
    finally:
        deque(data, maxlen=0)  # on a full disk too: the client reads no reply until it has sent all


class Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def do_POST(self) -> None:
        expected = b"Basic " + base64.b64encode(b"default:" + os.environb[b"SPANJURY_STORE_TOKEN"])
        if not hmac.compare_digest(self.headers.get("Authorization", "").encode(), expected):
            self.close_connection = True
            self._reply(401, b"Code: 516. Wrong token")
            return
        try:
            result = self._answer(dict(parse_qsl(urlsplit(self.path).query, True)))
        except RuntimeError as error:
            self._reply(500, str(error).encode())
        except OSError as error:
            self._reply(500, f"Code: 75. the store cannot write: {error.strerror}".encode())
        else:
            if result is not None:
                self._reply(200, result)

    def _answer(self, fields: dict[str, str]) -> bytes | None:
        size = int(self.headers.get("Content-Length", 0))
        line = self.rfile.readline(size)
        size -= len(line)
        if insert := _INSERT.match(line.decode(errors="replace")):
            return _insert(insert[1], insert[2], self._pieces(size), fields)
        body = (line + self.rfile.read(size)).decode(errors="replace")
        if body.endswith(_STREAMED) and "wait_end_of_query" not in fields:
            self._stream(body.removesuffix(_STREAMED), fields)
            return None
        if boundary := self.headers.get_boundary():  # long parameters come as a form
            for part in body.split(f"--{boundary}")[1:-1]:
                head, _, value = part.partition("\r\n\r\n")
                fields[head.split('"')[1]] = value.removesuffix("\r\n")
        sql = fields.pop("query", body)
        limit = int(fields.get("max_result_bytes", 0))
        if limit and fields.get("result_overflow_mode") != "break" and " FORMAT " in sql:
            return _execute_within(limit, sql, fields)
        return _execute(sql, fields)

    def _stream(self, sql: str, fields: dict[str, str]) -> None:
        """Send a whole table in pieces. A fault leaves out the last, which the client notices."""
        with _session(fields) as session:
            stream = session.send_query(sql, "JSONEachRow")
            self.send_response_only(200)
            self.send_header("Transfer-Encoding", "chunked")
            self.end_headers()
            self.close_connection = True
            with suppress(RuntimeError):
                for piece in (chunk.bytes() for chunk in stream):
                    self.wfile.write(b"%x\r\n%b\r\n" % (len(piece), piece))
                self.wfile.write(b"0\r\n\r\n")
                self.close_connection = False

    def _pieces(self, size: int) -> Iterator[memoryview]:
        buffer = memoryview(bytearray(min(size, 1 << 18)))
        while size:
            if not (count := self.rfile.readinto(buffer[:size])):
                raise ConnectionResetError
            yield buffer[:count]
            size -= count

    def _reply(self, status: int, body: bytes) -> None:
        self.send_response_only(status)
        self.send_header("Content-Length", str(len(body)))
        if status != 200 and (code := re.search(rb"Code: (\d+)", body)):
            self.send_header("X-ClickHouse-Exception-Code", code[1].decode())
        self.end_headers()
        self.wfile.write(body)


def _accept(listener: socket.socket) -> None:
    def talk(client: socket.socket, address: tuple[str, int]) -> None:
        with client, suppress(ConnectionError):
            Handler(client, address, None)  # type: ignore[arg-type]

    while True:
        threading.Thread(target=talk, args=listener.accept(), daemon=True).start()


def _fill_reserve() -> None:
    with suppress(RuntimeError):
        largest = _execute("SELECT max(bytes_on_disk) FROM system.parts WHERE active", {})
        disk.fill_reserve(Path(), int(largest))


def _keep_reserve(turn: "threading.Lock") -> None:
    while True:
        with turn:
            _fill_reserve()
        time.sleep(_RESERVE_SECONDS)


def main() -> None:
    os.umask(0o077)
    shutil.rmtree("__cache__", ignore_errors=True)  # chDB's unsynced copy of otlp.proto
    if not Path("clickhouse/uuid").exists():  # a new store
        _need_room()
    os.environ["SPANJURY_STORE_DISK"] = f"{Path.cwd()}/clickhouse/"  # for engine.xml
    engine = chdb.connect(_CONNECTION)
    listener = socket.socket(fileno=int(sys.argv[1]))
    threading.Thread(target=_accept, args=(listener,), daemon=True).start()
    turn = threading.Lock()
    threading.Thread(target=_keep_reserve, args=(turn,), daemon=True).start()
    # Held to the very end, so that a newcomer waits and then starts a process of its own.
    fcntl.flock(os.open("lease", os.O_RDWR), fcntl.LOCK_EX)
    with turn:
        _fill_reserve()
        engine.close()
        os._exit(0)


if __name__ == "__main__":
    main()
