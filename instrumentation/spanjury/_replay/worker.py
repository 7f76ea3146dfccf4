"""The process that holds an agent for a run, and plays the scripts that the run sends it."""

import asyncio
import faulthandler
import io
import json
import os
import socket
import sys
import threading
import traceback
from collections.abc import Iterator
from contextlib import closing, suppress
from functools import partial
from pathlib import Path
from typing import Any

from spanjury._frameworks import intercept_frameworks
from spanjury._replay import models
from spanjury._replay.address import VARIABLE, Ticket
from spanjury._replay.agent import function_agent
from spanjury._replay.host import Host
from spanjury._replay.player import OpenCase, Player
from spanjury._replay.ready import ready_hook
from spanjury._replay.reporter import Reporter
from spanjury._replay.targets import load_target
from spanjury._replay.wire import (
    HEARTBEAT_SECONDS,
    Channel,
    Frame,
    MissingModule,
    Script,
    SetupError,
)
from spanjury._setup import diverted
from spanjury.masking.masks import use_key
from spanjury.mocks import mockable_tools


def serve(connection: socket.socket, address: Path) -> None:
    faulthandler.enable(all_threads=False)  # shows where a segfault was
    if isinstance(sys.stdout, io.TextIOWrapper):  # or a crash would lose the agent's last lines
        sys.stdout.reconfigure(line_buffering=True)
    os.register_at_fork(after_in_child=connection.close)
    channel = Channel(connection)
    frames = channel.frames()
    if (first := next(frames, None)) is None:
        return
    job = json.loads(first[1])
    sys.path[:] = job["path"] or sys.path
    use_key(bytes.fromhex(job["mask_key"]))
    cases: dict[str, OpenCase] = {}
    with diverted(Reporter(channel.send)), Host(address, channel.send, cases).serving():
        os.environ[VARIABLE] = str(Ticket(str(address)))
        models.watch(job["boundary"])
        intercept_frameworks()  # before the import, to hear of the tools that it makes
        try:
            player = _load(job, cases)
        except SetupError as error:
            channel.tell(fault=str(error), missing_module=isinstance(error, MissingModule))
            return
        channel.tell(tools=sorted(mockable_tools()))
        with closing(player):
            asyncio.run(_play_all(player, channel, frames))


def _load(job: dict[str, Any], cases: dict[str, OpenCase]) -> Player:
    folder = Path(job["folder"])
    function = load_target(job["target"], folder)
    agent = function_agent(function, job["arguments"], job["target"], job["case_arguments"])
    ready = ready_hook(job["ready"], lambda name: load_target(name, folder))
    return Player(agent, job["run_id"], job["timeout"], ready, cases)


async def _play_all(
    player: Player, channel: Channel, frames: Iterator[tuple[Frame, bytes]]
) -> None:
    """Until the run has no more to send. The scripts still in play are then cancelled."""
    loop, ended = asyncio.get_running_loop(), asyncio.Event()
    playing: set[asyncio.Task[None]] = set()
    asked: dict[str, asyncio.Future[str | None]] = {}  # of simulated users, by session

    async def ask(session: str, answers: list[str]) -> str | None:
        asked[session] = loop.create_future()
        channel.tell(session=session, answers=answers)
        return await asked[session]

    async def play(script: Script) -> None:
        try:
            attempt = await player.play(script, partial(ask, script.session_id))
            channel.tell(session=script.session_id, attempt=vars(attempt))
        except SetupError as error:
            channel.tell(session=script.session_id, fault=str(error))
        except Exception as error:
            traceback.print_exc()
            channel.tell(session=script.session_id, fault=f"the worker failed: {error!r}")

    def begin(payload: bytes) -> None:
        if "said" in (message := json.loads(payload)):
            asked.pop(message["session"]).set_result(message["said"])
            return
        playing.add(task := loop.create_task(play(Script(**message))))
        task.add_done_callback(playing.discard)

    def listen() -> None:
        for _, payload in frames:
            loop.call_soon_threadsafe(begin, payload)
        loop.call_soon_threadsafe(ended.set)

    threading.Thread(target=listen, daemon=True).start()
    while not ended.is_set():
        channel.tell()  # shows that no call holds the interpreter
        with suppress(TimeoutError):
            await asyncio.wait_for(ended.wait(), HEARTBEAT_SECONDS)
    for task in playing:
        task.cancel()
    await asyncio.gather(*playing, return_exceptions=True)
