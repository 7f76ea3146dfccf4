"""Simulated users: a model that is told a goal and the conversation, and nothing else of a case."""

from collections.abc import AsyncIterator, Sequence
from contextlib import asynccontextmanager
from itertools import groupby

from spanjury._replay.models import asking
from spanjury.masking import mask
from spanjury.values import well_formed
from spanjury_collector.errors import UserError
from spanjury_collector.phrases import Phrase
from spanjury_evaluator.diagnosis.cues import says_go_ahead
from spanjury_evaluator.diagnosis.values import ids_in
from spanjury_evaluator.domain.case import Case, SimulatedUser
from spanjury_evaluator.domain.settings.judge import variable
from spanjury_evaluator.domain.text import fold, listing, mentions
from spanjury_evaluator.domain.values import as_list, dig
from spanjury_evaluator.llm.errors import BadReply, JudgeError, JudgeStopped
from spanjury_evaluator.llm.model import JUDGE, Chat, Model, Role, open_model
from spanjury_evaluator.llm.quoting import language_of, without_markers
from spanjury_evaluator.llm.replies import STOP, read_utterance
from spanjury_evaluator.replay.models.boundary import Play
from spanjury_evaluator.replay.models.cassette import Cassette
from spanjury_evaluator.replay.models.scoring import CassetteRecorder, current_play
from spanjury_evaluator.replay.plan import Plan

PROMPT = """\
You play a user who is chatting with an assistant. You are not the assistant.

Your goal: {goal}{persona}

Write only the user's next message, short and in {language}. Ask for one thing at a time, and \
answer what you are asked. Use only the facts in your goal: if you are asked for anything else, \
say that you do not know. Once the assistant has done all of your goal, or will not, reply with \
only {stop}"""
OPENING = "Hello, how can I help?"  # chat templates want the other side to speak first
SILENCE = "(no reply)"


class UserFailed(Exception):
    """The simulated user had no first message, so the agent was not called."""

    def __init__(self, play: Play) -> None:
        assert play.problem
        self.play, self.why = play, play.problem


class Conversation:
    """One simulated user, in one attempt at a case."""

    def __init__(self, model: Model, case: Case, play: Play) -> None:
        assert case.user
        self._model, self._case, self._user, self._play = model, case, case.user, play
        self.said = [turn.text for turn in case.user_turns]
        self._has_left = False

    async def opening(self) -> str:
        """The first message, for a case that has none of its own."""
        if (text := await self.next([])) is None:
            self._fail(Phrase("it left before it had said anything"))
            raise UserFailed(self._play)
        return text

    async def next(self, answers: list[str]) -> str | None:
        if self._has_left or self._play.problem or len(self.said) >= self._user.max_turns:
            return None
        try:
            text, is_last = await self._ask(answers)
        except (JudgeError, JudgeStopped) as error:
            self._fail(error.phrase)
            return None
        # Models often put the mark after words that the agent has yet to act on.
        self._has_left = is_last and bool(answers)
        if not text or (self._has_left and not _needs_an_answer(text, [*self.said, *answers])):
            return None
        self.said.append(text)
        return text

    def _fail(self, why: Phrase) -> None:
        """A miss in the cassette has its own words, which stand."""
        if not self._play.problem:
            self._play.problem = Phrase("The simulated user failed: {error}", error=why)
            self._play.user_failed = True

    async def _ask(self, answers: list[str]) -> tuple[str, bool]:
        chat = self._chat(answers)
        token = current_play.set(self._play)
        try:
            with asking(None):
                completion = await self._model.complete(chat)
        finally:
            current_play.reset(token)
        try:
            return read_utterance(completion.text("".join(each["content"] for each in chat)))
        except BadReply as why:
            raise JudgeError("its reply was unusable: {why}", why=why) from None

    def _chat(self, answers: list[str]) -> Chat:
        """The model writes as the assistant, so the two sides change places."""
        lines = [("user", OPENING)]
        for message in self._case.history:
            role = {"user": "assistant", "assistant": "user"}.get(message["role"])
            parts = as_list(message.get("content"))
            texts = (part if isinstance(part, str) else dig(part, "text") for part in parts)
            lines += [(role, text) for text in texts if role and text]
        for said, answer in zip(self.said, answers, strict=True):
            lines += [("assistant", said)] if said else []
            lines.append(("user", without_markers(mask(answer)).strip() or SILENCE))
        turns = groupby(lines, key=lambda line: line[0])  # some templates want them to alternate
        return [
            {"role": "system", "content": _instructions(self._user, self._case.user_input)},
            *(
                {"role": role, "content": well_formed("\n".join(text for _, text in group))}
                for role, group in turns
            ),
        ]


def _instructions(user: SimulatedUser, opening: str) -> str:
    usual = "the language of your earlier messages" if opening else "the language of your goal"
    return PROMPT.format(
        goal=user.goal,
        persona=f"\nWho you are: {user.persona}" if user.persona else "",
        language=language_of(opening or user.goal, usual),
        stop=STOP,
    )


def _needs_an_answer(text: str, earlier: list[str]) -> bool:
    """Unlike a farewell: a question, a go-ahead, or an id that is news."""
    known = fold("\n".join(earlier))
    has_news = any(not mentions(known, value) for value in ids_in(text))
    return "?" in fold(text) or says_go_ahead(text) or has_news


@asynccontextmanager
async def open_users(
    plan: Plan, cases: Sequence[Case], cassette: Cassette | None
) -> AsyncIterator[Model | None]:
    """The model that plays the cases' users; None where no case has one."""
    if not (simulated := [case.id for case in cases if case.user]):
        yield None
        return
    settings = plan.settings.judge
    own = variable("SPANJURY_USER_MODEL")
    name = own or plan.request.judge_model or settings.model
    if cassette and not cassette.recording:
        name = own or cassette.model_of("user") or name
    if not name:
        raise UserError(
            "a simulated user needs a model: set SPANJURY_USER_MODEL, with SPANJURY_JUDGE_BASE_URL "
            "and SPANJURY_JUDGE_API_KEY as its endpoint requires (cases: {cases})",
            cases=listing(simulated),
        )
    async with open_model(
        name,
        settings.model_copy(update={"response_format": "text"}),
        plan.settings.prices,
        CassetteRecorder(cassette, "user") if cassette else None,
        role=Role(Phrase("simulated user"), "SPANJURY_USER_MODEL" if own else JUDGE.variable),
    ) as model:
        yield model
