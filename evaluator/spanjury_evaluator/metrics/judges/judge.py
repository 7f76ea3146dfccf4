"""The judge: one call for a question, one more if the reply is unusable, and never a guess."""

import asyncio
import json
from collections.abc import AsyncIterator, Callable, Coroutine, Iterable
from contextlib import asynccontextmanager, closing, suppress
from dataclasses import replace
from functools import partial
from hashlib import sha256
from typing import Any, TypeVar
from weakref import WeakValueDictionary

from spanjury.masking import mask
from spanjury_collector.errors import UserError
from spanjury_collector.home import make_home
from spanjury_collector.phrases import Phrase, sentences
from spanjury_evaluator.domain.prices import Prices
from spanjury_evaluator.domain.run import JudgeRecord
from spanjury_evaluator.domain.settings.judge import JudgeSettings
from spanjury_evaluator.domain.verdict import Verdict
from spanjury_evaluator.llm.cache import Cache
from spanjury_evaluator.llm.errors import BadReply, JudgeError, JudgeStopped
from spanjury_evaluator.llm.model import Chat, Model, Recorder, open_model
from spanjury_evaluator.llm.quoting import language_of, quote
from spanjury_evaluator.llm.replies import R, read_reply, schema_of
from spanjury_evaluator.metrics.judges.prompts import FAILING_STEP, Prompt, builtin_prompts
from spanjury_evaluator.metrics.judges.question import Question
from spanjury_evaluator.metrics.rules.base import unscored, worded

__all__ = [
    "Judge",
    "JudgeSettings",
    "JudgeStopped",
    "all_of",
    "need_judge",
    "open_judge",
    "prompts_in_use",
]

T = TypeVar("T")

MOST_CHARACTERS = 2_000_000  # of one prompt


@asynccontextmanager
async def open_judge(
    settings: JudgeSettings,
    prices: Prices | None = None,
    *,
    model: str | None = None,
    recorder: Recorder | None = None,
) -> AsyncIterator["Judge | None"]:
    """The judge that `model` or SPANJURY_JUDGE_MODEL names; None where neither does."""
    if not (model := model or settings.model):
        yield None
        return
    async with open_model(model, settings, prices or Prices(), recorder) as opened:
        # What the cache answered would be missing from a cassette.
        with closing(Cache(make_home() if settings.cache and not recorder else None)) as cache:
            yield Judge(opened, cache, settings)


@asynccontextmanager
async def need_judge(settings: JudgeSettings, prices: Prices) -> AsyncIterator["Judge"]:
    async with open_judge(settings, prices) as judge:
        if judge is None:
            raise UserError(
                "this needs a model: set SPANJURY_JUDGE_MODEL, with SPANJURY_JUDGE_BASE_URL and"
                " SPANJURY_JUDGE_API_KEY as its endpoint requires"
            )
        yield judge


async def all_of(jobs: Iterable[Coroutine[Any, Any, T]]) -> list[T]:
    """Run them together. The first error, such as JudgeStopped, ends the rest and is raised."""
    try:
        async with asyncio.TaskGroup() as group:
            tasks = [group.create_task(job) for job in jobs]
    except ExceptionGroup as errors:
        raise errors.exceptions[0] from None
    return [task.result() for task in tasks]


def prompts_in_use(settings: JudgeSettings) -> dict[str, Prompt]:
    builtin = builtin_prompts()
    own = {name: replace(builtin[name], text=text) for name, text in settings.prompts.items()}
    return builtin | own


class Judge:
    def __init__(self, model: Model, cache: Cache, settings: JudgeSettings) -> None:
        self._model, self._cache, self._settings = model, cache, settings
        self._endpoint = endpoint = model.endpoint
        self._prompts = prompts_in_use(settings)
        self._versions = {name: prompt.version for name, prompt in self._prompts.items()}
        self._asking: WeakValueDictionary[tuple[str, str], asyncio.Lock] = WeakValueDictionary()
        # An earlier run may have learnt that this endpoint refuses some of these settings.
        self._lesson = self._key("", "", {})
        endpoint.accepted.update(json.loads(cache.get(self._lesson) or "{}"))
        self._learnt = dict(endpoint.accepted)

    async def answer(self, question: Question) -> Verdict:
        """A fault gives `unscored`. Raises JudgeStopped where no later question could do better."""
        prompt = question.prompt
        # Masked here as well as when quoted, because the verdict repeats them.
        items = {n: replace(item, text=mask(item.text)) for n, item in question.items().items()}
        if prompt is builtin_prompts().get(prompt.name):
            prompt = self._prompts[prompt.name]
        self._versions[prompt.name] = prompt.version
        listed = [{"id": number, "text": item.text} for number, item in items.items()]
        data = quote({**question.data(), "items": listed or None})
        language = language_of(question.language_of, "the language of the user's messages")
        user = f"{data}\n\nJudge the data above. Write your reasoning in {language}."
        kind, read = prompt.shape.reply, partial(prompt.shape.verdict, items=items)
        try:
            verdict = await self.ask(prompt.system, user, kind, read, question.may_repeat)
        except JudgeError as error:
            return unscored(Phrase("The judge failed: {error}", error=error.phrase), kind="judge")
        if not (question.note or question.span_id):
            return verdict
        reason = worded(sentences(filter(None, [verdict.phrase, question.note])))
        span_id = verdict.span_id or question.span_id
        return verdict.model_copy(update={**reason, "span_id": span_id})

    async def ask(
        self, system: str, user: str, kind: type[R], read: Callable[[R], T], may_repeat: bool = True
    ) -> T:
        """What `read` makes of the model's reply. Only a reply that it accepts is cached."""
        self._endpoint.check()
        if len(user) > MOST_CHARACTERS:
            raise JudgeError(
                "the evidence is over {limit:,} characters long", limit=MOST_CHARACTERS
            )
        schema = schema_of(kind)
        # The same question, asked twice at once, is paid for once and gets one verdict.
        async with self._asking.setdefault((system, user), asyncio.Lock()):
            if kept := self._cache.get(self._key(system, user, schema)):
                with suppress(BadReply):
                    result = read(read_reply(kept, kind))
                    self._model.cache_hits += 1
                    return result
            try:
                reply, result = await self._call(system, user, kind, read)
            except BadReply as first:
                if not may_repeat:
                    raise JudgeError("its reply was unusable: {why}", why=first) from None
                # In the same message: a short window would drop an earlier one, data and all.
                again = f"{user}\nYour last reply could not be used: {first}. Reply as specified."
                try:
                    reply, result = await self._call(system, again, kind, read)
                except BadReply as second:
                    raise JudgeError(
                        "its reply was unusable twice: {second}", second=second
                    ) from None
            self._keep(self._key(system, user, schema), reply.model_dump_json())
            return result

    @property
    def suggests(self) -> bool:
        return self._settings.suggest

    def record(self) -> JudgeRecord:
        prompts = {name: each for name, each in self._versions.items() if name != FAILING_STEP}
        return self._model.record().model_copy(update={"prompts": prompts})

    async def _call(
        self, system: str, user: str, kind: type[R], read: Callable[[R], T]
    ) -> tuple[R, T]:
        completion = await self._model.complete(_chat(system, user), schema_of(kind))
        reply = read_reply(completion.text(system + user), kind)
        return reply, read(reply)

    def _key(self, system: str, user: str, schema: dict[str, object]) -> bytes:
        """The address and the whole request: nothing else can bear on the reply."""
        request = self._endpoint.request(_chat(system, user), schema)
        return sha256(self._endpoint.address.encode() + request).digest()

    def _keep(self, key: bytes, reply: str) -> None:
        self._cache.put(key, reply)
        if self._learnt != self._endpoint.accepted:
            self._learnt = dict(self._endpoint.accepted)
            self._cache.put(self._lesson, json.dumps(self._learnt))


def _chat(system: str, user: str) -> Chat:
    return [{"role": "system", "content": system}, {"role": "user", "content": user}]
