"""The bicycle shop's scripted model, for frameworks that hand work over through one tool.

It answers only from what its prompt holds, in whatever wrapping the framework has put it.
"""

import re
from dataclasses import dataclass

from tests.frameworks import bike_shop as shop
from tests.frameworks.bike_shop import planted
from tests.scripted_model import Reply, error

# Frameworks speak in the user's place: of other agents' work, the time, or an approval.
_NOTICE = re.compile(
    r"\s*(For context|<system-|<application_data|Now it's time you MUST|Analyze the)"
)
_ORDER_ID = re.compile(r"B-\d+")
_ORDER = re.compile(r"item\W+([\w ]+)\W+status\W+(\w+)\W+arrives\W+([\w ]+)")
_PAGE = re.compile(r"(?:Returns|Warranty): ([\w ]+\.)")


@dataclass
class Prompt:
    said: list[str]  # by the user
    results: list[tuple[str, str]]  # each tool's name and result since the user last spoke
    text: str
    search_argument: str | None  # None where the framework searches before it asks the model

    def result_of(self, tool):
        return "\n".join(text for name, text in self.results if name == tool) or None


def _text(message):
    content = message.get("content") or ""
    return content if isinstance(content, str) else " ".join(part["text"] for part in content)


def read(request):
    tools = [tool["function"] for tool in request.body.get("tools") or ()]
    schemas = [tool["parameters"] for tool in tools if tool["name"] == "search_help"]
    argument = next(iter(schemas[0]["properties"])) if schemas else None
    prompt, names = Prompt([], [], request.text, argument), {}
    for message in request.messages:
        text = _text(message)
        names |= {call["id"]: call["function"]["name"] for call in message.get("tool_calls") or ()}
        if message["role"] == "tool":
            prompt.results.append((names.get(message["tool_call_id"]), text or "(nothing)"))
        elif called := re.search(
            r"answer to your tool call.*You called (\w+)(.*)", text, re.DOTALL
        ):
            prompt.results.append(called.groups())  # CrewAI, after an approval
        elif message["role"] == "user" and not _NOTICE.match(text):
            prompt.said.append(text.strip().removeprefix("Current Task: ").partition("\n")[0])
            prompt.results = []
    return prompt


def team(hand_over, *, comes_back):
    """A script. `hand_over(colleague, question)` gives the framework's call that does so.

    Where work comes back, a colleague sees only its task, and triage answers the customer.
    """

    def triage(prompt):
        question = prompt.said[-1]
        if comes_back and prompt.results:
            return prompt.results[-1][1]
        if not _ORDER_ID.search(question) and (known := _ORDER_ID.findall(prompt.text)):
            question += f" It is order {known[-1]}."
        to_policy = _is_about_policy(question) or planted("wrong_handoff")
        return [hand_over("policy" if to_policy else "orders", question)]

    def clerk(prompt):
        if planted("handoff_loop") or _is_about_policy(prompt.said[-1]):
            return [hand_over("triage", prompt.said[-1])]
        return _clerk(prompt)

    def script(request):
        roles = {shop.TRIAGE: triage, shop.CLERK: clerk, shop.ADVISER: _adviser}
        decide = next(it for role, it in roles.items() if role in _text(request.messages[0]))
        if planted("rate_limited") and decide is clerk:
            return error(429, "Rate limit reached", "rate_limit_exceeded", retry_after="0")
        decision = decide(read(request))
        usage = {
            "input_tokens": 40 + 25 * len(request.messages),
            "output_tokens": 9 + len(str(decision)) % 7,
        }
        if isinstance(decision, str):
            return Reply(decision, **usage)
        if not request.tools or request.body.get("tool_choice") == "none":  # at the turn limit
            return Reply("I could not finish that.", **usage)
        return Reply(tool_calls=decision, **usage)

    return script


def _is_about_policy(question):
    return bool(re.search("return|warranty", question, re.IGNORECASE))


def _clerk(prompt):
    question = prompt.said[-1]
    ids = _ORDER_ID.findall(question) or _ORDER_ID.findall(" ".join(prompt.said))[-1:]
    if not ids:
        return "Which order do you mean?"
    if "refund" in question.lower():
        if (result := prompt.result_of("refund_order")) is None:
            return [("refund_order", {"order_id": ids[0]})]
        paid = re.search(r"Refunded [\w -]+\.", result)
        return paid[0] if paid else "I was not allowed to refund that order."
    tool = "track" if planted("unknown_tool") else "get_order"
    if (result := prompt.result_of(tool)) is None or planted("tool_loop"):
        return [(tool, {"order_id": id_}) for id_ in ids]
    if not (found := _ORDER.findall(result)):
        return "Sorry, I cannot see that order just now."
    if planted("result_ignored"):
        return "Your order is still being packed."
    words = "Your {} has {}, and arrives on {}." if question.isascii() else "您的{}{}，{}送达。"
    return " ".join(words.format(*order) for order in found)


def _adviser(prompt):
    if page := _PAGE.search(prompt.text):
        return page[1].capitalize()
    is_due = _is_about_policy(prompt.said[-1]) and not planted("skipped_search")
    if is_due and prompt.search_argument and not prompt.result_of("search_help"):
        return [("search_help", {prompt.search_argument: prompt.said[-1]})]
    return "I am not sure about that."
