"""Errors whose message is written for the user."""


class UserError(Exception):
    """Bad input or set-up. The command line prints the message and exits with status 2."""


class StoreUnavailable(UserError):
    """ClickHouse cannot be reached or cannot write just now. Trying again may work."""


class QueryError(UserError):
    """ClickHouse refused a statement, and would refuse it again."""

    def __init__(self, message: str, code: int | None = None) -> None:
        super().__init__(message)
        self.code = code


class BadRequest(UserError):
    """An OTLP request that cannot be decoded."""


class TooLarge(BadRequest):
    """An OTLP request over the size limit."""


class PortInUse(UserError):
    """Another program listens where we were asked to."""
