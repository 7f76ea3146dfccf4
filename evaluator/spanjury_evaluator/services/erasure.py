"""Forgetting sessions, and the judge's replies that quote them."""

from collections.abc import Mapping, Sequence

from spanjury_collector.errors import UserError
from spanjury_collector.home import home_folder
from spanjury_collector.store import Store
from spanjury_collector.store.erasure import erase
from spanjury_collector.store.space import room_to_delete
from spanjury_evaluator.domain.settings.file import Settings
from spanjury_evaluator.llm import cache


def delete_sessions(
    store: Store, sessions: Sequence[str], users: Sequence[str], settings: Settings
) -> Mapping[str, int]:
    """Returns how many rows each table lost."""
    with room_to_delete(store):
        if not (rows := erase(store, sessions, users, settings.traces.session_keys)):
            raise UserError("nothing is stored under those ids, so nothing was deleted")
        forget_replies()
    return rows


def forget_replies() -> None:
    cache.clear(home_folder())
