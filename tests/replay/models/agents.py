"""Agents that know nothing of Spanjury's cassettes. MODEL_URL stands for a hard-coded address."""

import http.client
import json
import os
import subprocess
import sys
import uuid
from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor
from contextlib import suppress
from datetime import datetime
from multiprocessing import get_context
from queue import SimpleQueue
from threading import Barrier, BrokenBarrierError, Thread

import spanjury

TOOLS = [{"type": "function", "function": {"name": "find_order", "parameters": {}}}]


@spanjury.tool
def find_order(ticket):
    return {"status": "shipped", "ticket": ticket}


def client():
    from openai import OpenAI

    return OpenAI(base_url=os.environ["MODEL_URL"])


def opening(text):
    ticket = uuid.uuid4()
    system = f"{os.getenv('RULES', 'Be brief.')} It is {datetime.now()}. The ticket is {ticket}."
    return str(ticket), [{"role": "system", "content": system}, {"role": "user", "content": text}]


def shop(text):
    """It checks that the model's call carries this play's ticket."""
    ticket, messages = opening(text)
    chat = client().chat.completions
    while (
        said := chat.create(model="m", messages=messages, tools=TOOLS).choices[0].message
    ).tool_calls:
        [call] = said.tool_calls
        assert json.loads(call.function.arguments) == {"ticket": ticket}
        result = json.dumps(find_order(ticket))
        messages += [said, {"role": "tool", "tool_call_id": call.id, "content": result}]
    return said.content


def forgiving(text):
    while True:
        try:
            return shop(text)
        except Exception:
            if "again" not in text:
                return "Sorry, your order has shipped."


def plain(text):
    reply = client().chat.completions.create(model="m", messages=opening(text)[1])
    return reply.choices[0].message.content


async def by_any_client(text):
    """The text names the way."""
    import openai

    url, (ticket, messages) = os.environ["MODEL_URL"], opening(text)
    body = {"model": "m", "messages": messages}
    if text == "stream":
        async with openai.AsyncOpenAI(base_url=url).chat.completions.stream(**body) as stream:
            said = (await stream.get_final_completion()).choices[0].message.content
    elif text == "left early":
        with client().chat.completions.create(**body, stream=True) as stream:
            return next(
                part.choices[0].delta.content for part in stream if part.choices[0].delta.content
            )[:4]
    elif text == "over aiohttp":
        async with openai.AsyncOpenAI(
            base_url=url, http_client=openai.DefaultAioHttpClient()
        ) as it:
            said = (await it.chat.completions.create(**body)).choices[0].message.content
    elif text == "responses":
        said = client().responses.create(model="m", input=messages).output_text
    elif text == "responses stream":
        with client().responses.stream(model="m", input=messages) as stream:
            said = stream.get_final_response().output_text
    elif text == "langchain":
        from langchain_openai import ChatOpenAI

        said = "".join([part.content async for part in ChatOpenAI(base_url=url).astream(messages)])
    elif text.startswith("aiohttp"):
        import aiohttp

        async with aiohttp.ClientSession() as session:
            sent = body | {"stream": text.endswith("stream")}
            async with session.post(f"{url}/chat/completions", json=sent) as response:
                lines = [line async for line in response.content]
        said = (
            _streamed(lines)
            if sent["stream"]
            else json.loads(lines[0])["choices"][0]["message"]["content"]
        )
    elif text == "script":
        ask = f"create(model='m', messages={messages}).choices[0].message.content"
        code = f"import openai; print(openai.OpenAI(base_url='{url}').chat.completions.{ask})"
        said = subprocess.check_output([sys.executable, "-c", code], text=True)
    elif text == "thread":
        with ThreadPoolExecutor() as pool:
            return pool.submit(plain, text).result()[:4]
    elif text == "process":
        with ProcessPoolExecutor(1, get_context("spawn")) as pool:
            return pool.submit(plain, text).result()[:4]
    else:
        said = _by_hand(text, f"{url}/chat/completions", body)
    assert ticket in said
    return said[:4]


def _streamed(lines):
    events = [json.loads(line[5:]) for line in lines if line.startswith(b"data: {")]
    return "".join(event["choices"][0]["delta"].get("content", "") for event in events)


def _by_hand(way, url, body):
    from urllib.request import Request, urlopen

    import httpx
    import requests

    headers = {"Authorization": f"Bearer {os.environ['SHOP_MODEL_KEY']}"}
    if way == "requests stream":
        return _streamed(requests.post(url, json=body | {"stream": True}, stream=True).iter_lines())
    if way == "urllib":
        reply = json.load(urlopen(Request(url, json.dumps(body).encode(), headers)))
    else:
        client = {"requests": requests, "httpx": httpx}[way]
        reply = client.post(url, json=body, headers=headers).json()
    return reply["choices"][0]["message"]["content"]


def unanswerable(text):
    url, body = f"{os.environ['MODEL_URL']}/chat/completions", {"model": "m", "messages": []}
    with suppress(Exception):
        if text == "curl":
            subprocess.run(["curl", "-s", "-d", json.dumps(body), url], capture_output=True)
        else:
            connection = http.client.HTTPConnection(url.split("/")[2])
            connection.request("POST", "/v1/chat/completions", json.dumps(body))
            connection.getresponse()
    return "Done"


def _serve(jobs):
    while True:
        text, answer = jobs.get()
        try:
            answer.put(plain(text))
        except Exception as error:
            answer.put(repr(error))


_jobs, _first_two = SimpleQueue(), Barrier(2)
Thread(target=_serve, args=[_jobs], daemon=True).start()


def through_a_queue(text):
    """Its calls come from a thread that knows of no case, at first while two cases are open."""
    with suppress(BrokenBarrierError):
        _first_two.wait(30)
        _first_two.abort()
    _jobs.put((text, answer := SimpleQueue()))
    return answer.get()
