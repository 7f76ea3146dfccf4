"""HTTP clients for agents and their MCP servers."""

from typing import Any

import httpx2

from spanjury.masking import mask
from spanjury_collector.errors import UserError
from spanjury_collector.hosts import is_loopback


def client_for(url: str, **options: Any) -> httpx2.AsyncClient:
    """It heeds `http_proxy`, except for this machine, which a proxy could not reach."""
    try:
        host = httpx2.URL(url).host
    except httpx2.InvalidURL as error:
        raise UserError(f"{mask(url)} is not a URL: {error}") from None
    return httpx2.AsyncClient(trust_env=not is_loopback(host), **options)
