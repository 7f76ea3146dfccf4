"""One worker process, from its start to its end, as the run sees it."""

import asyncio
import json
import os
import signal
import socket
import subprocess
import sys
import threading
import time
from concurrent.futures import Future, InvalidStateError, ThreadPoolExecutor
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from spanjury._replay.address import VARIABLE
from spanjury._replay.player import CANCELLED, out_of_time
from spanjury._replay.turn import describe
from spanjury._replay.users import Ask
from spanjury._replay.wire import (
    PROTOCOL,
    Attempt,
    Channel,
    Ending,
    Frame,
    MissingModule,
    Script,
    SetupError,
    encode,
)
from spanjury.masking.masks import current_key
from spanjury_evaluator.replay.inbox import Inbox
from spanjury_evaluator.replay.interpreters import activating, is_ours, lacks_sdk
from spanjury_evaluator.replay.plan import Plan

# A worker that misses its heartbeats for this long has a call that holds the interpreter.
STALL_SECONDS = 1.0
EXIT_SECONDS = 3.0  # for the agent's exit handlers
_NO_SDK = 78
# Any Python can run this. It takes the working folder off the path before it imports anything.
_BOOT = f"""
import sys
sys.path[:] = filter(None, sys.path)
try:
    from spanjury._replay.keeper import main
    from spanjury._replay.wire import PROTOCOL
except (ImportError, SyntaxError):
    PROTOCOL = None
main() if PROTOCOL == {PROTOCOL} else sys.exit({_NO_SDK})
"""


class MissingSdk(SetupError):
    pass


@dataclass
class _InPlay:
    ask: Ask | None
    loop: asyncio.AbstractEventLoop
    began: float = field(default_factory=time.monotonic)
    outcome: Future[Attempt] = field(default_factory=Future)
    waited: float = 0.0  # for its simulated user
    waiting_since: float | None = None

    def seconds_used(self, now: float) -> float:
        return (self.waiting_since or now) - self.began - self.waited


class WorkerProcess:
    """It starts at once. A thread reads it, so that no slow metric of ours holds up the agent."""

    def __init__(self, python: Path, plan: Plan, run_id: str, inbox: Inbox) -> None:
        self.python, self._inbox, self._timeout = python, inbox, plan.limits.timeout
        self.tools: Future[list[str]] = Future()  # the decorated ones, once the agent has loaded
        self.has_ended = False
        # A call that ran out of time is still running there, and may be behind any later fault.
        self.has_stragglers = False
        self._lock = threading.Lock()
        self._in_play: dict[str, _InPlay] = {}  # by session
        self._heard, self._stalled, self._shared = time.monotonic(), 0.0, 0.0
        self._killed_for: BaseException | None = None
        self._keeper = self._launch(plan)
        self._outgoing = ThreadPoolExecutor(1)  # a stuck worker takes nothing from its socket
        setup = plan.setup
        self._send(
            {
                "target": setup.target,
                "folder": str(plan.folder),
                "arguments": setup.arguments,
                "case_arguments": plan.case_arguments,
                "ready": setup.ready,
                "run_id": run_id,
                "boundary": plan.boundary_address,
                "mask_key": current_key().hex(),  # so that its masks compare with ours
                "timeout": self._timeout,
                # A caller of `evaluate` may name any module that it could import itself.
                "path": [os.fspath(entry) for entry in sys.path] if is_ours(python) else None,
            }
        )
        self._reader = threading.Thread(target=self._read, daemon=True)
        self._reader.start()

    def _launch(self, plan: Plan) -> "subprocess.Popen[bytes]":
        env = {name: value for name, value in os.environ.items() if name != VARIABLE}
        channel, far_channel = socket.socketpair()
        self._lifeline, far_lifeline = socket.socketpair()
        self._channel = Channel(channel)
        with far_channel, far_lifeline:
            passed = far_channel.fileno(), far_lifeline.fileno()
            try:
                return subprocess.Popen(
                    [self.python, "-c", _BOOT, *map(str, passed)],
                    cwd=plan.cwd,
                    env=env | activating(self.python) | plan.setup.env,
                    stdout=2,  # ours is for results
                    pass_fds=passed,
                    start_new_session=True,
                )
            except (OSError, ValueError) as error:
                raise SetupError(f"cannot start {self.python}: {error}") from None

    def begin(self, script: Script, ask: Ask | None) -> "asyncio.Future[Attempt]":
        in_play = _InPlay(ask, asyncio.get_running_loop())
        with self._lock:
            if self.has_ended:  # a moment ago, so the agent has not seen this script
                in_play.outcome.set_result(Attempt(script.session_id, "unsent"))
            else:
                self._in_play[script.session_id] = in_play
                self._send(vars(script))
        return asyncio.wrap_future(in_play.outcome)

    def kill_if_stuck(self) -> None:
        """A worker keeps time limits itself, unless a call holds its interpreter."""
        now = time.monotonic()
        with self._lock:
            longest = max((each.seconds_used(now) for each in self._in_play.values()), default=0)
        if longest > self._timeout and now - self._heard > STALL_SECONDS:
            self._kill(out_of_time(self._timeout))

    def close(self) -> None:
        """On return, the worker and all that it started have ended."""
        if self.tools.done():
            with suppress(OSError):
                self._channel.socket.shutdown(socket.SHUT_WR)
            self._reader.join(EXIT_SECONDS)
        self._kill(CANCELLED)
        self._reader.join()
        self._outgoing.shutdown()
        self._channel.socket.close()
        self._lifeline.close()

    def _send(self, message: object) -> None:
        self._outgoing.submit(self._channel.send, Frame.MESSAGE, encode(message))

    def _kill(self, reason: BaseException) -> None:
        """The keeper kills the worker when the lifeline closes, as it also does if we die."""
        self._killed_for = self._killed_for or reason
        with suppress(OSError):
            self._lifeline.shutdown(socket.SHUT_WR)

    def _read(self) -> None:
        try:
            for kind, payload in self._channel.frames():
                now = time.monotonic()
                if now - self._heard > STALL_SECONDS and self.tools.done():
                    self._stalled = now
                self._heard = now
                if kind is not Frame.MESSAGE:
                    self._inbox.take(kind, payload)
                elif "answers" in (message := json.loads(payload)):
                    in_play = self._in_play[message["session"]]
                    in_play.waiting_since = now
                    in_play.loop.call_soon_threadsafe(self._ask_user, in_play, message)
                elif message:
                    self._take(message)
        finally:
            self._end(self._exit_status())

    def _ask_user(self, in_play: _InPlay, message: dict[str, Any]) -> None:
        def reply(said: asyncio.Future[str | None]) -> None:
            now = time.monotonic()
            in_play.waited += now - (in_play.waiting_since or now)
            in_play.waiting_since = None
            if said.cancelled() or in_play.outcome.done():
                return
            if error := said.exception():
                in_play.outcome.set_exception(error)
            else:
                self._send({"session": message["session"], "said": said.result()})

        assert in_play.ask
        asking = asyncio.ensure_future(in_play.ask(message["answers"]))
        asking.add_done_callback(reply)
        # The worker may be lost meanwhile, or the run cancelled.
        in_play.outcome.add_done_callback(
            lambda _: asking.done() or in_play.loop.call_soon_threadsafe(asking.cancel)
        )

    def _take(self, message: dict[str, Any]) -> None:
        outcome: Future[Any] = self.tools
        result = message.get("tools")
        if session := message.get("session"):
            with self._lock:
                if len(self._in_play) > 1 or self.has_stragglers:
                    self._shared = time.monotonic()
                in_play = self._in_play.pop(session)
            outcome = in_play.outcome
            if "attempt" in message:
                result = self._reviewed(Attempt(**message["attempt"]), in_play.began)
        with suppress(InvalidStateError):  # the run was cancelled
            if "fault" in message:
                kind = MissingModule if message.get("missing_module") else SetupError
                outcome.set_exception(kind(message["fault"]))
            else:
                outcome.set_result(result)

    def _reviewed(self, attempt: Attempt, began: float) -> Attempt:
        if attempt.ending == "timed_out":
            self.has_stragglers = True
            if self._stalled > began and self._shared > began:
                attempt.ending = "disturbed"
        return attempt

    def _exit_status(self) -> int:
        """The worker's, which its keeper tells. Minus the signal, if one killed it."""
        self._lifeline.settimeout(EXIT_SECONDS)
        told = b""
        with suppress(OSError):
            told = self._lifeline.recv(16)
        with suppress(OSError):
            self._lifeline.shutdown(socket.SHUT_WR)
        status = self._keeper.wait()
        return int(told) if told else status

    def _end(self, status: int) -> None:
        """Of several cases that were in play, any may be the guilty one."""
        killed_for = self._killed_for
        error = describe(killed_for) if killed_for else f"the agent's process {_death(status)}"
        with self._lock:
            self._inbox.end_all(error)
            self.has_ended = True
            lost, self._in_play = self._in_play, {}
        ending: Ending = "timed_out" if killed_for else "failed"
        if len(lost) > 1 or self.has_stragglers:
            ending = "disturbed"
        for session, in_play in lost.items():
            with suppress(InvalidStateError):
                in_play.outcome.set_result(Attempt(session, ending, error))
        with suppress(InvalidStateError):  # it had loaded
            if self._keeper.returncode == _NO_SDK:
                self.tools.set_exception(MissingSdk(lacks_sdk(self.python)))
            else:
                self.tools.set_exception(SetupError(f"{error} while it was loading"))


def _death(status: int) -> str:
    if status >= 0:
        return f"exited with status {status}"
    name = next((each.name for each in signal.Signals if each == -status), f"signal {-status}")
    return f"was killed by {name} ({signal.strsignal(-status)})"
