"""Plays scenarios to an agent as its users would, in the framework's own environment.

It calls `spanjury.init()` and marks no turn. The scenarios come as JSON on standard input.
"""

import asyncio
import inspect
import json
import os
import sys
from contextlib import nullcontext
from pathlib import Path

import spanjury
from spanjury._frameworks import intercept_frameworks
from spanjury._frameworks.pauses import Pauses
from spanjury._replay.agent import Message, answer_in, function_agent
from spanjury._replay.attachments import Attachment
from spanjury._replay.targets import load_target
from tests.scripted_model import scripted_model


def converse(agent, scenario, loop):
    history, held = list(scenario["history"]), {}
    for turn in scenario["turns"]:
        attachments = [Attachment(each) for each in turn["attachments"]]
        given = {"arguments": turn["arguments"], "approve": turn["approve"]}
        message = Message(
            turn["text"], scenario["session"], list(history), attachments=attachments, **given
        )
        is_ours = not agent.takes_approval
        with Pauses(turn["approve"] if is_ours else None, held).active():
            reply = agent.reply(message)
            if inspect.isawaitable(reply):
                reply = loop.run_until_complete(reply)
        if not turn["only_approves"]:
            history.append({"role": "user", "content": turn["text"]})
        history.append({"role": "assistant", "content": answer_in(reply)})


def main(folder, report):
    scenarios, outcomes = json.load(sys.stdin), {}
    loop = asyncio.new_event_loop()
    with scripted_model(load_target("model.py:script", folder)) as model:
        os.environ["OPENAI_BASE_URL"] = model.url
        spanjury.init(folder.name)
        chat = load_target("agent.py:chat", folder)
        names = {name for each in scenarios for turn in each["turns"] for name in turn["arguments"]}
        agent = function_agent(chat, {}, "chat", names)
        if any(turn["approve"] is not None for each in scenarios for turn in each["turns"]):
            intercept_frameworks()  # which plays the part of the application that resumes a run
        for scenario in scenarios:
            os.environ["FAULT"] = scenario["fault"] or ""
            model.replies.clear()
            error = None
            try:
                named = scenario["wrap_session"]
                with spanjury.session(scenario["session"]) if named else nullcontext():
                    converse(agent, scenario, loop)
            except Exception as raised:
                error = repr(raised)
            outcomes[scenario["id"]] = {"error": error, "served": model.served}
    report.write_text(json.dumps(outcomes))
    spanjury.flush(60)


if __name__ == "__main__":
    main(*map(Path, sys.argv[1:]))
