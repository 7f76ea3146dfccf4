"""Errors whose message is written for the user."""

from spanjury_collector.phrases import Phrase


class UserError(Exception):
    """Bad input or set-up. The command line prints the message and exits with status 2.

    It takes a phrase, or a phrase's template and facts: `UserError("no run {id}", id=id)`.
    """

    def __init__(self, message: Phrase | str, /, **facts: object) -> None:
        self.phrase = message if isinstance(message, Phrase) else Phrase(message, **facts)
        super().__init__(str(self.phrase))


class StoreUnavailable(UserError):
    """ClickHouse cannot be reached or cannot write just now. Trying again may work."""


class QueryError(UserError):
    """ClickHouse refused a statement, and would refuse it again."""

    def __init__(self, message: Phrase | str, code: int | None = None) -> None:
        super().__init__(message)
        self.code = code


class BadRequest(UserError):
    """An OTLP request that cannot be decoded."""


class TooLarge(BadRequest):
    """An OTLP request over the size limit."""


class PortInUse(UserError):
    """Another program listens where we were asked to."""
