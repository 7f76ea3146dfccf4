"""HTTP clients for the addresses that users give."""

from typing import Any

import httpx2

from spanjury.masking import mask
from spanjury_collector.errors import UserError
from spanjury_collector.hosts import is_loopback


def client_for(url: str, **options: Any) -> httpx2.AsyncClient:
    return httpx2.AsyncClient(trust_env=heeds_proxy(url), **options)


def heeds_proxy(url: str) -> bool:
    """`http_proxy` is for every host but this machine, which a proxy could not reach."""
    try:
        return not is_loopback(httpx2.URL(url).host)
    except httpx2.InvalidURL as error:
        raise UserError("{url} is not a URL: {error}", url=mask(url), error=error) from None
