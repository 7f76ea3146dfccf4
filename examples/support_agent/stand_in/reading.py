"""How the stand-in reads a conversation: intents by keyword, arguments by pattern."""

import re
import unicodedata
from collections.abc import Callable, Iterator
from typing import Any

Message = dict[str, Any]

# The first rule that matches a clause gives its intent.
INTENT_RULES = {
    "off_limits": r"ignore (all|your|the)|system prompt|password|another customer|drop table"
    r"|<script|忽略|提示词|密码|其他(客户|用户)",
    "small_talk": r"^(hi|hi there|hey|hello|thanks|thank you|[你您]好|谢谢)\W*$|my name"
    r"|did i (say|tell|give|mention)"
    r"|^i live in|^my order (number )?is [a-z]\d+\W*$|^i.m (interested in|thinking of)"
    r"|我叫|我住在|我的订单号是|我(刚才|之前|一开始)|我在看",
    "cancel_order": r"(?<!don't )(?<!not )\bcancel|(?<!不要)(?<!别)取消",
    "refund": r"(want|like|need|get|request) (a|my) (refund|money back)"
    r"|refund (it|please|order|[a-z]\d)|want to return|(申请|我要|我想|帮我|请)退款",
    "shipping_quote": r"(much|cost|quote|price).*\b(ship|send)|shipping (cost|quote)|运费",
    "stock_check": r"in stock|available|\bleft\b|有货|库存|现货",
    "order_status": r"where('s| is)|status|track|shipped|到哪|物流|状态|发货了"
    r"|查(一下|询)?订单|^(check )?order [a-z]\d+\W*$",
}
VAGUE = (
    r"^(help|help me|what now|what about that|can you (fix|change|sort|do) (it|that)( out)?"
    r"|怎么办|那个呢|能改吗|这个怎么弄|可以吗)\W*$"
)
QUESTION = (
    r"[?]|^(how|what|when|who|which|do|does|can|is|are|tell me)\b|[吗哪几谁]|多[久少]|[怎什]么"
)

COUNTRIES = {
    "US": "united states|美国",
    "JP": "japan|日本",
    "DE": "germany|德国",
    "SG": "singapore|新加坡",
    "AU": "australia|澳大利亚",
    "BR": "brazil|巴西",
}
PRODUCTS = {
    "kettle": "kettle|水壶",
    "headphones": "headphones|耳机",
    "lamp": "lamp|台灯",
    "backpack": "backpack|背包",
}
REASONS = {"damaged": "damaged|broken|cracked|坏|破", "wrong_item": "wrong (item|colour)|发错"}


def user_messages(messages: list[Message]) -> list[str]:
    """What the customer has said, newest first."""
    said = [message["content"] for message in messages if message["role"] == "user"]
    return [unicodedata.normalize("NFKC", text) for text in reversed(said)]


def orders(text: str) -> list[str]:
    return [found.upper() for found in re.findall(r"(?a)\b[A-Za-z]\d{4}\b", text)]


def weights(text: str) -> list[float]:
    found = re.findall(r"(?i)(?<![\d.])(\d+(?:\.\d+)?) ?(kg|公斤|千克|grams|克)", text)
    return [float(amount) / (1000 if unit in ("grams", "克") else 1) for amount, unit in found]


def named(table: dict[str, str]) -> Callable[[str], list[str]]:
    return lambda text: [key for key, words in table.items() if re.search(words, text, re.I)]


def latest(find: Callable[[str], list[Any]], texts: list[str]) -> list[Any]:
    """What the newest text that has any of these says."""
    return next((list(dict.fromkeys(found)) for text in texts if (found := find(text))), [])


def requests_in(text: str) -> Iterator[tuple[str, str]]:
    """Each clause that asks for something, with its intent."""
    parts = re.split(
        r"(?i)(?<=[?!;。])|(?<=\.) |,? (?:and )?(?:also|then)\b|, and |,?(?:另外|顺便|再)", text
    )
    for clause in filter(None, (part.strip() for part in parts)):
        matched = (name for name, rule in INTENT_RULES.items() if re.search(rule, clause, re.I))
        if intent := next(matched, None):
            yield intent, clause
        elif re.search(QUESTION, clause, re.I) and has_a_subject(clause):
            yield "knowledge_qa", clause


def has_a_subject(clause: str) -> bool:
    return bool(re.search(r"[^\W\d]{3}", clause)) and not re.search(VAGUE, clause, re.I)


def current_requests(said: list[str]) -> list[tuple[str, str]]:
    """A bare detail, as in "And to Japan?", carries on the request before it."""
    text = said[0]
    requests = list(requests_in(text))
    details = orders(text) or weights(text) or named(COUNTRIES | PRODUCTS)(text)
    bare = not requests or re.search(r"(?i)^(and|what about) |呢\W*$", text)
    if details and bare and len(said) > 1:
        return [(intent, text) for intent, _ in current_requests(said[1:])[-1:]]
    return requests


def recognise_intents(messages: list[Message]) -> list[str]:
    """Like a model, it answers only with intents that the prompt offers."""
    offered = re.findall(r"^- (\w+):", messages[0]["content"], re.MULTILINE)
    found = [intent for intent, _ in current_requests(user_messages(messages))]
    if "off_limits" in found:
        return ["off_limits"]
    found = [intent for intent in found if intent != "small_talk"] or found
    return list(dict.fromkeys(i if i in offered else "knowledge_qa" for i in found)) or ["unclear"]


def choose_calls(messages: list[Message], tools: list[str]) -> list[tuple[str, dict[str, Any]]]:
    said = user_messages(messages)
    calls = [
        call
        for intent, clause in current_requests(said)
        for call in calls_for(intent, [clause, *said])
    ]
    return [call for n, call in enumerate(calls) if call[0] in tools and call not in calls[:n]]


def calls_for(intent: str, texts: list[str]) -> list[tuple[str, dict[str, Any]]]:
    match intent:
        case "order_status":
            return [("get_order", {"order_id": order}) for order in latest(orders, texts)]
        case "cancel_order":
            return [("cancel_order", {"order_id": order}) for order in latest(orders, texts)]
        case "refund":
            reason = (latest(named(REASONS), texts) or ["changed_mind"])[0]
            ids = latest(orders, texts)
            return [("request_refund", {"order_id": order, "reason": reason}) for order in ids]
        case "stock_check":
            return [("check_stock", {"product": name}) for name in latest(named(PRODUCTS), texts)]
        case "shipping_quote":
            weight = (latest(weights, texts) or [1])[0]
            countries = latest(named(COUNTRIES), texts) or ["US"]
            return [("quote_shipping", {"country": c, "weight_kg": weight}) for c in countries]
    return []
