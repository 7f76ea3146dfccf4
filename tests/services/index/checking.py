"""Reading an index, and comparing it with one made from nothing."""

from itertools import count

from spanjury_collector.sql.views import INDEXED_VIEWS, choosing
from spanjury_evaluator.domain.settings.file import Settings
from spanjury_evaluator.services.index import Index

_unused_prices = count()


def index(store, **settings):
    return Index(store, Settings.model_validate(settings))


def rows(store, sql, **settings):
    chosen = choosing(index(store, **settings).catch_up())
    return [tuple(row) for row in store.table(sql, settings=chosen)[1]]


def sessions(store, columns="Turns, ToolCalls", **settings):
    found = rows(store, f"SELECT SessionId, {columns} FROM sessions", **settings)
    assert len(found) == len({row[0] for row in found})
    return {row[0]: row[1:] for row in found}


def contents(store, **settings):
    each = (f"SELECT '{view}', formatRow('JSONEachRow', *) FROM {view}" for view in INDEXED_VIEWS)
    return sorted(rows(store, " UNION ALL ".join(each), **settings))


def assert_as_if_rebuilt(store, **settings):
    """The price of a model that nobody calls makes another index, which must say the same."""
    prices = {f"unused-{next(_unused_prices)}": {"input": 1, "output": 1}}
    assert contents(store, **settings) == contents(store, **settings, prices=prices)


def renamed(spans, session):
    """The same spans, with another session id on those that have one."""
    copies = [type(span).FromString(span.SerializeToString()) for span in spans]
    for attribute in (each for span in copies for each in span.attributes):
        if attribute.key == "session.id":
            attribute.value.string_value = session
    return copies
