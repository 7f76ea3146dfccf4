"""The page's language, and words in it."""

import streamlit as st

from spanjury_collector.phrases import Phrase
from spanjury_evaluator.present.case import OUTSIDE
from spanjury_evaluator.present.names import title
from spanjury_evaluator.present.table import Words, in_language

# Pages, tabs and periods, by their name in the address.
PLACES = {
    "latest": Phrase("Latest run"),
    "runs": Phrase("Runs"),
    "compare": Phrase("Compare"),
    "production": Phrase("Production"),
    "sessions": Phrase("Sessions"),
    "review": Phrase("Review"),
    "sql": Phrase("SQL"),
    "start": Phrase("New run"),
    "drafts": Phrase("Draft cases"),
    "plans": Phrase("Plans"),
    "verdicts": Phrase("Verdicts"),
    "1h": Phrase("Last hour"),
    "6h": Phrase("Last 6 hours"),
    "24h": Phrase("Last 24 hours"),
    "7d": Phrase("Last 7 days"),
    "30d": Phrase("Last 30 days"),
}


def lang() -> str:
    """The link's language, or else the browser's."""
    wanted = st.query_params.get("lang") or st.context.locale or ""
    return "zh" if wanted.lower().startswith("zh") else "en"


def local(words: Words) -> str:
    return in_language(words, lang())


def _(english: str, /, **facts: object) -> str:
    return local(Phrase(english, **facts))


def word(code: str) -> str:
    """What a page, a status, a figure, a module or a metric is called."""
    return local(PLACES.get(code) or OUTSIDE.get(code) or title(code))
