"""Serves the agent's child processes: it answers their tools' calls and passes on their spans."""

import json
import socket
import threading
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

from spanjury._replay import launching, models
from spanjury._replay.player import OpenCase
from spanjury._replay.wire import Channel, Frame, Send
from spanjury._steps.functions import replaced_functions
from spanjury.masking.masks import current_key
from spanjury.mocks import MockedError, NoMock


class Host:
    def __init__(self, address: Path, send: Send, cases: Mapping[str, OpenCase]) -> None:
        self.address, self._send, self.cases = str(address), send, cases

    @contextmanager
    def serving(self) -> Iterator[None]:
        with socket.socket(socket.AF_UNIX) as listener:
            listener.settimeout(None)
            listener.bind(self.address)
            listener.listen(socket.SOMAXCONN)
            threading.Thread(target=self._accept, args=[listener], daemon=True).start()
            try:
                with launching.children_join(self):
                    yield
            finally:
                with suppress(OSError):
                    listener.shutdown(socket.SHUT_RDWR)  # which ends the wait in `accept`

    def _accept(self, listener: socket.socket) -> None:
        with suppress(OSError):
            while True:
                child = Channel(listener.accept()[0])
                threading.Thread(target=self._serve, args=[child], daemon=True).start()

    def _serve(self, child: Channel) -> None:
        """The child waits for each reply, so its spans reach the run before its case ends."""
        with child.socket:
            for kind, payload in child.frames():
                if kind is Frame.MESSAGE:
                    child.tell(**self._reply(**json.loads(payload)))
                else:
                    self._send(kind, payload)
                    child.tell()

    def _reply(
        self, ask: str, session: str | None = None, tool: str = "", **call: Any
    ) -> dict[str, Any]:
        if ask == "boundary":
            return {"value": models.address}
        if ask == "mask_key":
            return {"value": current_key().hex()}
        if ask == "functions":
            return {"value": replaced_functions()}
        case = self.cases.get(session or "")
        mocks = case and case.mocks
        try:
            if ask == "must_halt":
                return {"value": bool(mocks and mocks.must_halt(tool))}
            if ask == "is_mocked":
                if case is None:
                    self._note_stray(tool, call["was_mocked"])
                return {"value": bool(mocks and mocks.is_mocked(tool, call["is_handoff"]))}
            if not mocks:
                raise NoMock(f"{tool} was called in a process whose mocked case had ended")
            return {"value": mocks.answer(tool, **call)}
        except (MockedError, NoMock) as error:
            return {"error": error.args[0], "is_refusal": isinstance(error, NoMock)}

    def _note_stray(self, tool: str, was_mocked: bool) -> None:
        """The call may be for any open case, as when a process that serves them all makes it."""
        cases = list(self.cases.values())
        mocked = [case.mocks for case in cases if case.mocks]
        for mocks in mocked:
            mocks.strays.add(tool)
        for case in cases:
            case.unplaced.add(tool)
        if mocked or was_mocked:
            raise NoMock(f"{tool} was called in a process that belongs to no open case")
