"""Running the receivers in background threads."""

import ctypes
import errno
import platform
import socket
import threading
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from typing import get_args

import uvicorn
from starlette.routing import BaseRoute
from starlette.types import ASGIApp

from spanjury_collector.errors import PortInUse, UserError
from spanjury_collector.home import home_token
from spanjury_collector.records import Signal
from spanjury_collector.server.config import Config, Listener, load_config
from spanjury_collector.server.intake import PATIENCE_SECONDS, Intake
from spanjury_collector.server.over_grpc import serving_grpc
from spanjury_collector.server.over_http import application
from spanjury_collector.store import Store


@dataclass(frozen=True)
class Listening:
    """The receivers' URLs; None for a protocol that the configuration leaves out."""

    grpc: str | None
    http: str | None


@contextmanager
def receiving(
    store: Store, config: Config | None = None, routes: Sequence[BaseRoute] = ()
) -> Iterator[Listening]:
    """Take OTLP into `store` while the block lasts. `routes` are served too, behind the token."""
    config = config or load_config()
    check_ports(config)
    pipelines = config.service.pipelines
    signals: list[Signal] = [name for name in get_args(Signal) if getattr(pipelines, name)]
    intake = Intake(store, signals, config.token)
    grpc, http = config.protocols.grpc, config.protocols.http
    with ExitStack() as stack:
        grpc_url = _url(grpc, stack.enter_context(serving_grpc(intake, grpc))) if grpc else None
        app = application(intake, routes, (config.token or home_token()) if routes else "")
        http_url = _url(http, stack.enter_context(_serving_http(app, http))) if http else None
        yield Listening(grpc_url, http_url)


def keep_freed_memory() -> None:
    """For a process that only serves: glibc would return and fault in each request's pages."""
    if platform.libc_ver()[0] == "glibc":
        trim_threshold, mmap_threshold, arena_max = -1, -3, -8
        for option, value in {
            trim_threshold: 64 << 20,
            mmap_threshold: 32 << 20,
            arena_max: 2,
        }.items():
            ctypes.CDLL(None).mallopt(option, value)


def check_ports(config: Config) -> None:
    """Fail early and in one line: gRPC would log its own account of a taken port."""
    with ExitStack() as stack:
        for listener in filter(None, (config.protocols.grpc, config.protocols.http)):
            stack.enter_context(_bind(listener))


def _bind(listener: Listener) -> socket.socket:
    family = socket.AF_INET6 if ":" in listener.host else socket.AF_INET
    try:
        return socket.create_server((listener.host, listener.port), family=family, backlog=2048)
    except OSError as error:
        if error.errno == errno.EADDRINUSE:
            flag = f"--{type(listener).__name__.lower()}-port"
            raise PortInUse(
                "port {port} is already in use; choose another with {flag}",
                port=listener.port,
                flag=flag,
            ) from None
        raise UserError(
            "cannot listen on {endpoint}: {reason}",
            endpoint=listener.endpoint,
            reason=error.strerror,
        ) from None


def _url(listener: Listener, port: int) -> str:
    return f"{'https' if listener.tls else 'http'}://{listener.at(port)}"


@contextmanager
def _serving_http(app: ASGIApp, listener: Listener) -> Iterator[int]:
    settings = uvicorn.Config(
        app,
        lifespan="off",
        ws="none",
        log_config=None,
        access_log=False,
        proxy_headers=False,
        server_header=False,
        timeout_keep_alive=120,
        timeout_graceful_shutdown=PATIENCE_SECONDS,
        ssl_certfile=listener.tls.cert_file if listener.tls else None,
        ssl_keyfile=listener.tls.key_file if listener.tls else None,
    )
    settings.load()
    server = uvicorn.Server(settings)
    with _bind(listener) as bound:
        port = bound.getsockname()[1]
        thread = threading.Thread(target=server.run, args=([bound],), name="otlp-http", daemon=True)
        thread.start()
        try:
            yield port
        finally:
            server.should_exit = True
            thread.join()
