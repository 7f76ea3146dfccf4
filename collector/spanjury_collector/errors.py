"""Errors whose message is written for the user."""


class UserError(Exception):
    """Bad input or set-up. The command line prints the message and exits with status 2."""


class StoreUnavailable(UserError):
    """ClickHouse cannot be reached or cannot write just now. Trying again may work."""
