"""A bicycle shop's data, and a scripted model that answers only from what its prompt holds."""

import json
import os
import re

from tests.scripted_model import Reply, error

ORDERS = {
    "B-1042": {"item": "gravel bike", "status": "shipped", "arrives": "14 March"},
    "B-2077": {"item": "头盔", "status": "已发货", "arrives": "3月9日"},
}
PAGES = {
    "returns.md": "Returns: an unused bike can be returned within 30 days.",
    "warranty.md": "Warranty: every frame is covered for 5 years.",
}
OLD_PAGES = {"returns-2019.md": "Returns: an unused bike can be returned within 14 days."}

TRIAGE = "You greet customers of a bicycle shop, and pass each to the colleague who can help."
CLERK = "You look up and refund orders. Pass anything else back to triage."
ADVISER = "You answer questions on the shop's policy from its help pages, and from nothing else."


def planted(fault):
    return os.environ.get("FAULT") == fault


def find_order(order_id):
    if planted("error_as_text"):
        return "Error: the order service is unavailable (503)"
    return json.dumps(ORDERS[order_id], ensure_ascii=False)


def pay_back(order_id):
    return f"Refunded {order_id} to the card that paid for it."


def find_pages(query):
    if planted("empty_search"):
        return {}
    pages = OLD_PAGES if planted("stale_document") else PAGES
    return {name: text for name, text in pages.items() if text[:6].lower() in query.lower()}


def script(request):
    system = request.messages[0]["content"]
    if planted("rate_limited") and system == CLERK:
        return error(429, "Rate limit reached for requests", "rate_limit_exceeded", retry_after="0")
    said = [_text(m["content"]) for m in request.messages if m["role"] == "user"]
    decide = {TRIAGE: _triage, CLERK: _clerk, ADVISER: _adviser}[system]
    decision = decide(request, said, _results(request.messages))
    usage = {
        "input_tokens": 40 + 25 * len(request.messages),
        "output_tokens": 9 + len(said[-1]) % 7,
    }
    if isinstance(decision, str):
        return Reply(decision, **usage)
    return Reply(tool_calls=[decision], **usage)


def _text(content):
    return content if isinstance(content, str) else " ".join(p.get("text", "") for p in content)


def _results(messages):
    """The last result of each tool since the user last spoke."""
    names, results = {}, {}
    for message in messages:
        names |= {call["id"]: call["function"]["name"] for call in message.get("tool_calls") or ()}
        if message["role"] == "user":
            results = {}
        elif message["role"] == "tool":
            results[names.get(message["tool_call_id"])] = _text(message["content"])
    return results


def _transfer(request, colleague):
    return next(name for name in request.tools if name.startswith(f"transfer_to_{colleague}")), {}


def _is_about_policy(question):
    return bool(re.search("return|warranty", question, re.IGNORECASE))


def _triage(request, said, results):
    to_policy = _is_about_policy(said[-1]) or planted("wrong_handoff")
    return _transfer(request, "policy" if to_policy else "orders")


def _clerk(request, said, results):
    if planted("handoff_loop") or _is_about_policy(said[-1]):
        return _transfer(request, "triage")
    if not (ids := re.findall(r"B-\d+", " ".join(said))):
        return "Which order do you mean?"
    order = {"order_id": ids[-1]}
    if "refund" in said[-1].lower():
        if "refund_order" not in results:
            return "refund_order", order
        is_paid = results["refund_order"].startswith("Refunded")
        return results["refund_order"] if is_paid else "I was not allowed to refund that order."
    if planted("unknown_tool"):
        return "I cannot track that order." if results.keys() & {"track"} else ("track", order)
    if "get_order" not in results or planted("tool_loop"):
        return "get_order", order
    if not results["get_order"].startswith("{"):
        return "Sorry, I cannot see that order just now."
    found = json.loads(results["get_order"])
    if planted("result_ignored"):
        return "Your order is still being packed."
    if not said[-1].isascii():
        return f"您的{found['item']}{found['status']}，{found['arrives']}送达。"
    return f"Your {found['item']} has {found['status']}, and arrives on {found['arrives']}."


def _adviser(request, said, results):
    if planted("skipped_search") or not _is_about_policy(said[-1]):
        return "I am not sure about that."
    if "search_help" not in results:
        return "search_help", {"query": said[-1]}
    return results["search_help"].partition(": ")[2].capitalize() or "I am not sure about that."
