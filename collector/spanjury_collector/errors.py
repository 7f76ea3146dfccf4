"""Errors whose message is written for the user."""

from spanjury_collector.phrases import Phrase


class PhrasedError(Exception):
    """An error whose message can be translated.

    It takes a phrase, or a phrase's template and facts: `UserError("no run {id}", id=id)`.
    A fact may be another error, whose message is then translated too.
    """

    def __init__(self, message: Phrase | str, /, **facts: object) -> None:
        facts |= {name: phrase_of(e) for name, e in facts.items() if isinstance(e, BaseException)}
        self.phrase = message if isinstance(message, Phrase) else Phrase(message, **facts)
        super().__init__(str(self.phrase))


def phrase_of(error: BaseException) -> Phrase:
    """The error's message. That of another library stays in its own words."""
    return error.phrase if isinstance(error, PhrasedError) else Phrase("{text}", text=str(error))


class UserError(PhrasedError):
    """Bad input or set-up. The command line prints the message and exits with status 2."""


class BadValue(PhrasedError, ValueError):
    """A value that cannot be used. Whoever catches it adds where the value was written."""


class StoreUnavailable(UserError):
    """ClickHouse cannot be reached or cannot write just now. Trying again may work."""


class QueryError(UserError):
    """ClickHouse refused a statement, and would refuse it again."""

    def __init__(self, message: Phrase | str, code: int | None = None, /, **facts: object) -> None:
        super().__init__(message, **facts)
        self.code = code


class BadRequest(UserError):
    """An OTLP request that cannot be decoded."""


class TooLarge(BadRequest):
    """An OTLP request over the size limit."""


class PortInUse(UserError):
    """Another program listens where we were asked to."""
