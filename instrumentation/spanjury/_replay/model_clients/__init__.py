"""Puts the model boundary into Python's HTTP clients, beneath any instrumentor of a model's client.

A live call keeps the agent's own client, with its proxy and TLS settings, and is not held back.
"""

import http.client
import subprocess
from functools import cache, partial

from wrapt import register_post_import_hook

from spanjury._replay.model_clients.guards import guard_command, guard_http_client
from spanjury._replay.model_clients.in_aiohttp import through_aiohttp
from spanjury._replay.model_clients.in_httpx import intercept_httpx
from spanjury._replay.model_clients.in_urllib import through_urllib, through_urllib3
from spanjury._replay.model_clients.sending import wrap


@cache
def intercept_clients() -> None:
    """While nothing is watched, these wrappers pass every call on as it is."""
    for name in ("httpx", "httpx2"):
        register_post_import_hook(intercept_httpx, name)
    for module, method, wrapper in (
        ("urllib3.connectionpool", "HTTPConnectionPool.urlopen", through_urllib3),
        ("urllib.request", "AbstractHTTPHandler.do_open", through_urllib),
        ("aiohttp.client", "ClientSession._request", through_aiohttp),
    ):
        register_post_import_hook(partial(wrap, method, wrapper), module)
    wrap("HTTPConnection.request", guard_http_client, http.client)
    wrap("Popen.__init__", guard_command, subprocess)
