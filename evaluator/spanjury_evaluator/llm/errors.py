"""What can go wrong between a question and its verdict."""

from spanjury_collector.errors import PhrasedError, UserError


class JudgeStopped(UserError):
    """No further call can succeed until the user acts. Finished cases stand."""


class JudgeError(PhrasedError):
    """One question got no usable answer. The message says why."""


class BadReply(JudgeError):
    """The model replied, but not with what was asked for. It is asked once more."""
