"""Start the model proxy: listen on loopback, and let this home's runs find it."""

import asyncio
import os
import shutil
import signal
import socket
import sys
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from functools import partial

import uvloop
from aiohttp import web
from yarl import URL

from spanjury._export.destinations import ToCollector, ToReceiver
from spanjury._export.outbox import Outbox
from spanjury._replay.address import socket_folder
from spanjury_collector.errors import UserError
from spanjury_collector.home import private_folder
from spanjury_collector.hosts import is_loopback
from spanjury_collector.store import open_store
from spanjury_evaluator.replay.models.proxy import ModelProxy
from spanjury_evaluator.replay.models.proxy_link import PROXIES
from spanjury_evaluator.system.listening import listen_on_loopback

FLUSH_SECONDS = 10.0

_ENDPOINTS = ("OTEL_EXPORTER_OTLP_ENDPOINT", "OTEL_EXPORTER_OTLP_TRACES_ENDPOINT")


def run_model_proxy(upstream: str, port: int) -> None:
    """Until Ctrl-C or SIGTERM."""
    url = _upstream(upstream, port)
    with listen_on_loopback(port) as listener, _outbox() as outbox:
        uvloop.run(_serve(url, listener, outbox))


def _upstream(text: str, port: int) -> URL:
    url = URL()
    with suppress(ValueError):
        url = URL(text.strip())
    if url.scheme not in ("http", "https") or not url.host:
        raise UserError("--upstream is the model's base URL, such as https://api.openai.com/v1")
    if url.user or url.password:
        raise UserError("--upstream takes no password: the agent sends its own key")
    if is_loopback(url.host) and url.port == port:
        raise UserError("--upstream is the proxy's own address; choose another --port")
    return url.with_path(url.path.rstrip("/").removesuffix("/chat/completions"), keep_query=True)


@contextmanager
def _outbox() -> Iterator[Outbox]:
    """To the collector that the environment names, or else straight to this home's store."""
    with ExitStack() as stack:
        if any(map(os.environ.get, _ENDPOINTS)):
            outbox = Outbox(partial(ToCollector, None))
        else:
            outbox = Outbox(partial(ToReceiver, stack.enter_context(open_store()).ingest))
        stack.callback(outbox.flush, FLUSH_SECONDS)
        yield outbox


async def _serve(upstream: URL, listener: socket.socket, outbox: Outbox) -> None:
    loop, ended = asyncio.get_running_loop(), asyncio.Event()
    for each in (signal.SIGINT, signal.SIGTERM):
        loop.add_signal_handler(each, ended.set)
    proxy, port = ModelProxy(upstream, outbox.put), listener.getsockname()[1]
    runner = web.ServerRunner(web.Server(proxy.handle, access_log=None), shutdown_timeout=2)
    await runner.setup()
    with _door(port) as door:
        loop.add_reader(door, lambda: proxy.lend(door.accept()[0]))
        await web.SockSite(runner, listener).start()
        address = f"http://127.0.0.1:{port}{upstream.raw_path.rstrip('/')}"
        print(f"Model proxy at {address}", file=sys.stderr, flush=True)
        await ended.wait()
        loop.remove_reader(door)
    await runner.cleanup()
    await proxy.close()


@contextmanager
def _door(port: int) -> Iterator[socket.socket]:
    """The socket by which runs borrow the proxy. A home's own path may be too long for one."""
    link, folder = private_folder(PROXIES) / str(port), socket_folder()
    try:
        with socket.socket(socket.AF_UNIX) as door:
            door.bind(address := f"{folder}/proxy")
            door.listen()
            link.unlink(missing_ok=True)  # of a proxy that was killed
            link.symlink_to(address)
            yield door
    finally:
        link.unlink(missing_ok=True)
        shutil.rmtree(folder, ignore_errors=True)
