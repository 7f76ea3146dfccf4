"""The HTTP API: runs, issues and feedback. It has the collector's port, token and origin guard."""

import json
from collections.abc import Callable
from typing import Any

from pydantic_core import to_json
from starlette.concurrency import run_in_threadpool
from starlette.requests import Request
from starlette.responses import Response
from starlette.routing import BaseRoute, Route

from spanjury_collector.errors import StoreUnavailable, UserError
from spanjury_collector.store import Store
from spanjury_evaluator.domain.issue import ACTIONS, NoSuchIssue
from spanjury_evaluator.domain.run import NoSuchRun
from spanjury_evaluator.domain.text import listing
from spanjury_evaluator.services.history import History

MAX_BODY_BYTES = 64 * 1024
MAX_PAGE = 1000
# A caller chooses among what the settings name. It can supply no code, path, URL or model.
OPEN_FIELDS = {"agent", "graph", "variant", "scope", "metrics", "profile", "name", "repeats"}

Handler = Callable[[Store, Request, bytes], object]


def routes(store: Store) -> list[BaseRoute]:
    def route(method: str, path: str, handler: Handler, status: int = 200) -> Route:
        async def respond(request: Request) -> Response:
            body = b""
            async for chunk in request.stream():
                if len(body := body + chunk) > MAX_BODY_BYTES:
                    return _json({"error": f"the body is over {MAX_BODY_BYTES} bytes"}, 413)
            try:
                return _json(await run_in_threadpool(handler, store, request, body), status)
            except UserError as error:
                codes = {StoreUnavailable: 503, NoSuchRun: 404, NoSuchIssue: 404}
                return _json({"error": str(error)}, codes.get(type(error), 400))

        return Route(f"/api{path}", respond, methods=[method])

    return [
        route("POST", "/runs", _submit, 202),
        route("GET", "/runs", _list),
        route("GET", "/runs/{run}", _poll),
        route("GET", "/runs/{run}/cases", _cases),
        route("POST", "/runs/{run}/cancel", _cancel, 202),
        route("GET", "/issues", _issues),
        route("POST", "/issues/{issue}/{action}", _decide),
        route("POST", "/feedback", _feedback, 201),
    ]


def _submit(store: Store, _: Request, body: bytes) -> object:
    from spanjury_evaluator.domain.request import parse_request
    from spanjury_evaluator.domain.settings.file import FILE_NAME
    from spanjury_evaluator.services.runs.background import submit
    from spanjury_evaluator.services.settings import load_settings

    try:
        request = parse_request(json.loads(body))
    except (ValueError, RecursionError) as error:
        raise UserError("the body is not JSON: {error}", error=error) from None
    if closed := request.model_fields_set - OPEN_FIELDS:
        raise UserError(
            "{names} can be set only in {file}", names=", ".join(sorted(closed)), file=FILE_NAME
        )
    settings = load_settings()
    if request.agent not in settings.agents:
        names = listing(settings.agents, 50)
        raise UserError("agent must be one that {file} names: {names}", file=FILE_NAME, names=names)
    return submit(store, request, settings)


def _list(store: Store, request: Request, _: bytes) -> object:
    return History(store).listing(**_filters(request, "agent", "scope"))


def _poll(store: Store, request: Request, _: bytes) -> object:
    return History(store).find(request.path_params["run"])


def _cases(store: Store, request: Request, _: bytes) -> object:
    history, filters = History(store), _filters(request, "status", "cause", "scene", "search")
    return history.page(history.find(request.path_params["run"]).id, traces=True, **filters)


def _cancel(store: Store, request: Request, _: bytes) -> object:
    from spanjury_evaluator.services.runs.background import cancel

    return cancel(store, request.path_params["run"])


def _issues(store: Store, request: Request, _: bytes) -> object:
    from spanjury_evaluator.services.index import Index
    from spanjury_evaluator.services.production.issues import list_issues

    filters = _filters(request, "run", "since", "agent")
    offset, limit = filters.pop("offset", 0), filters.pop("limit", MAX_PAGE)
    found = list_issues(Index(store), limit=min(offset + limit, MAX_PAGE), **filters)
    return found.model_copy(update={"issues": found.issues[offset:]})


def _decide(store: Store, request: Request, _: bytes) -> object:
    from spanjury_evaluator.services.index import Index
    from spanjury_evaluator.services.production.issues import decide

    if (action := request.path_params["action"]) not in ACTIONS:
        raise UserError("an issue takes one of: {names}", names=", ".join(ACTIONS))
    return decide(Index(store), [request.path_params["issue"]], action)[0]


def _feedback(store: Store, _: Request, body: bytes) -> object:
    from spanjury_evaluator.services.production.feedback import parse_rating, record_rating

    record_rating(store, rating := parse_rating(body))
    return rating


def _filters(request: Request, *names: str) -> dict[str, Any]:
    filters: dict[str, Any] = dict(request.query_params)
    if unknown := filters.keys() - {*names, "limit", "offset"}:
        raise UserError(
            "no filter {name!r}; there are: {names}", name=unknown.pop(), names=", ".join(names)
        )
    for name, most in {"limit": MAX_PAGE, "offset": 10**9}.items():
        if (text := filters.get(name)) is not None:
            if not text.isdecimal() or len(text) > 10 or int(text) > most:
                raise UserError("{name} must be a whole number up to {most}", name=name, most=most)
            filters[name] = int(text)
    return filters


def _json(value: object, status: int) -> Response:
    return Response(to_json(value, inf_nan_mode="null"), status, media_type="application/json")
