"""One clickhouse-connect client for the embedded store or a server, with errors in our terms."""

import logging
import re
import threading
import time
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, TypeVar
from urllib.parse import parse_qsl, unquote, urlsplit

from spanjury_collector.errors import QueryError, StoreUnavailable, UserError
from spanjury_collector.phrases import Phrase
from spanjury_collector.store.embedded import Embedded

if TYPE_CHECKING:
    from clickhouse_connect.driver import Client

T = TypeVar("T")

DATABASE = "spanjury"
_RESTARTS = 4
_RESULT_TOO_LARGE = 396
_WRONG_PASSWORD = (192, 193, 194, 516)
# Faults of the moment: files and disk space, load, network, replicas and Keeper.
_PASSING = {74, 75, 76, 94, 202, 209, 210, 242, 243, 252, 279, 285, 319, 439, 999, 1000, 1001}


@dataclass(frozen=True)
class Server:
    """A ClickHouse server: `http[s]://user:password@host:port/database?cluster=name`."""

    host: str
    port: int
    secure: bool
    username: str
    password: str
    database: str
    cluster: str

    @classmethod
    def parse(cls, url: str) -> "Server":
        try:
            parts = urlsplit(url.strip())
            port = parts.port
        except ValueError:
            raise UserError("the ClickHouse URL has no valid host and port") from None
        if parts.scheme not in ("http", "https") or not parts.hostname:
            raise UserError("the ClickHouse URL must look like http://user:password@host:8123/db")
        options = dict(parse_qsl(parts.query))
        database = parts.path.strip("/") or DATABASE
        cluster = options.pop("cluster", "")
        if options:
            raise UserError(
                "the ClickHouse URL has an unknown option: {options}", options=", ".join(options)
            )
        if not re.fullmatch(r"[\w-]+", database + cluster):
            raise UserError("database and cluster names may hold letters, digits, _ and - only")
        secure = parts.scheme == "https"
        username, password = unquote(parts.username or "default"), unquote(parts.password or "")
        port = port or (8443 if secure else 8123)
        return cls(parts.hostname, port, secure, username, password, database, cluster)


class Connection:
    def __init__(self, target: Embedded | Server) -> None:
        self.target = target
        self.database = target.database if isinstance(target, Server) else DATABASE
        self.cluster = target.cluster if isinstance(target, Server) else ""
        self._client: Client | None = None
        self._lock = threading.Lock()
        self._closed = False

    def __str__(self) -> str:
        if isinstance(self.target, Embedded):
            return str(self.target.folder)
        return f"{self.target.host}:{self.target.port}/{self.database}"

    def run(self, action: "Callable[[Client], T]") -> T:
        """Call `action` with the client. If the store process died, start another and repeat."""
        embedded = isinstance(self.target, Embedded)
        if embedded and self._client is None and not self._closed:
            self._address()  # it starts up while the client library is imported
        from clickhouse_connect.driver.exceptions import Error, StreamFailureError
        from urllib3.exceptions import HTTPError

        for attempt in range(_RESTARTS if embedded else 1):
            time.sleep(0.05 * attempt**2)
            try:
                return action(self._connect())
            except (Error, StreamFailureError, HTTPError, ConnectionError) as error:
                code, cause = getattr(error, "code", None), error
                if code is not None and not (embedded and code in _WRONG_PASSWORD):
                    raise self._explain(code, str(error)) from error
                if not _is_lost_connection(error):
                    raise QueryError(str(error)) from error
                self._client = None
        if isinstance(self.target, Embedded):
            why = self.target.last_words()
            raise self._unavailable(
                Phrase(
                    "the store does not start: {reason}; see {store}/log",
                    reason=why,
                    store=str(self),
                )
            ) from cause
        raise StoreUnavailable("cannot reach ClickHouse at {store}", store=str(self)) from cause

    def read_at_most(self, limit: int, sql: str, settings: Mapping[str, Any], form: str) -> bytes:
        """A query's result in this format, or a `QueryError` if that is over `limit` bytes."""
        bounds = {
            "max_result_bytes": limit,
            "output_format_parallel_formatting": 0,  # which holds many blocks as text at once
            "wait_end_of_query": 1,  # so that a late error comes as one, and not among the rows
        }

        def read(client: "Client") -> bytes:
            stream: Any = client.raw_stream(sql, settings={**settings, **bounds}, fmt=form)
            with stream:
                return bytes(stream.read(limit + 1))

        if len(result := self.run(read)) > limit:  # a server counts a constant column only once
            raise QueryError("the result is over {limit} bytes", _RESULT_TOO_LARGE, limit=limit)
        return result

    def close(self) -> None:
        with self._lock:
            if self._closed:
                return
            self._closed = True
            if self._client:
                self._client.close_connections()
            if isinstance(self.target, Embedded):
                self.target.close()

    def _address(self) -> dict[str, Any]:
        if isinstance(server := self.target, Server):
            names = ("host", "port", "secure", "username", "password")
            return {name: getattr(server, name) for name in names}
        port, token = server.address()
        return {
            "host": "127.0.0.1",
            "port": port,
            "username": "default",
            "password": token,
            "compress": False,
        }

    def _connect(self) -> "Client":
        with self._lock:
            if self._closed:
                raise StoreUnavailable("the store is closed")
            if self._client is None:
                self._client = self._new_client()
            return self._client

    def _new_client(self) -> "Client":
        from clickhouse_connect import get_client
        from clickhouse_connect.driver.httputil import get_pool_manager

        logging.getLogger("clickhouse_connect").setLevel(logging.ERROR)  # we raise instead
        options = self._address()
        settings: dict[str, Any] = {"async_insert": 0}
        if isinstance(self.target, Embedded):
            options["pool_mgr"] = get_pool_manager(maxsize=32)  # never through a proxy
        else:
            settings["session_timezone"] = "UTC"
        if self.cluster:
            settings |= {"distributed_foreground_insert": 1, "prefer_global_in_and_join": 1}
        client = get_client(
            **options,
            settings=settings,
            autogenerate_session_id=False,
            autogenerate_query_id=False,
            query_retries=0,
            send_receive_timeout=3600,
            tz_mode="aware",
            tz_source="server",
        )
        client.database = self.database  # set afterwards, since it may not exist yet
        return client

    def _explain(self, code: int, text: str) -> UserError:
        message = re.sub(r"^.*?Code: \d+\. (DB::\w*Exception: )?", "", text, count=1, flags=re.S)
        message = " ".join(re.sub(r"\s*\((version |for url ).*", "", message, flags=re.S).split())
        if code in _WRONG_PASSWORD:
            return StoreUnavailable(
                "ClickHouse at {store} refused the user name or password", store=str(self)
            )
        if code in _PASSING:
            return self._unavailable(message)
        return QueryError(message, code)

    def _unavailable(self, message: Phrase | str) -> StoreUnavailable:
        if isinstance(self.target, Embedded) and self.target.is_full():
            return StoreUnavailable(
                "the disk that holds {store} is full ({message})", store=str(self), message=message
            )
        return StoreUnavailable(message)


def _is_lost_connection(error: Exception) -> bool:
    from clickhouse_connect.driver.exceptions import DataError, ProgrammingError

    return not isinstance(error, DataError | ProgrammingError)
