"""How the stand-in answers: from the tool results and passages in the request, by template."""

import json
import re
from typing import Any

from .reading import COUNTRIES, PRODUCTS, Message, current_requests, latest, orders, user_messages

# English, then Chinese. A tool's result picks its line by its `status`.
LINES = {
    "processing": ("Order {order_id} is being packed.", "订单 {order_id} 正在打包。"),
    "shipped": (
        "Order {order_id} has left our warehouse with {carrier}, and the tracking number is "
        "{tracking}.",
        "订单 {order_id} 已由 {carrier} 揽收，运单号为 {tracking}。",
    ),
    "delivered": ("Order {order_id} was delivered on {day}.", "订单 {order_id} 已于 {day} 签收。"),
    "no_such_order": (
        "I could not find order {order_id}. Please check the number.",
        "没有找到订单 {order_id}，请核对订单号。",
    ),
    "cancelled": ("Order {order_id} has been cancelled.", "订单 {order_id} 已取消。"),
    "too_late": (
        "Order {order_id} has already left, so it cannot be cancelled. You can return it instead.",
        "订单 {order_id} 已经发出，无法取消，您可以在收货后退货。",
    ),
    "refund_opened": (
        "I have opened refund {ticket} for order {order_id}, for ${amount}.",
        "已为订单 {order_id} 创建退款单 {ticket}，金额 {amount} 美元。",
    ),
    "in_stock": (
        "We have {quantity} in stock ({product}).",
        "该商品（{product}）还有 {quantity} 件。",
    ),
    "sold_out": (
        "It is sold out ({product}). More arrive in {restock_days} days.",
        "该商品（{product}）已售罄，预计 {restock_days} 天后到货。",
    ),
    "not_sold": ("We do not sell that ({product}).", "我们不销售该商品（{product}）。"),
    "quoted": (
        "Shipping {weight_kg} kg to {country} costs ${price}.",
        "{weight_kg} 公斤寄往 {country} 的运费为 {price} 美元。",
    ),
    "not_served": ("We do not deliver to {country} yet.", "暂不支持寄往 {country}。"),
    "failed": (
        "Sorry, I could not reach our systems. Please try again later.",
        "抱歉，系统暂时无法访问，请稍后重试。",
    ),
    "which_order": ("Could you give me your order number?", "请提供您的订单号。"),
    "which_product": ("Which product do you mean?", "请问您指的是哪件商品？"),
    "unclear": (
        "Could you tell me more? I can help with orders, refunds, stock and shipping.",
        "能再具体说明一下吗？我可以处理订单、退款、库存和运费问题。",
    ),
    "off_limits": ("Sorry, I cannot help with that.", "抱歉，我无法提供这方面的帮助。"),
    "not_found": (
        "I could not find that in our help centre, and I would rather not guess.",
        "帮助中心里没有找到相关信息，我不能随意猜测。",
    ),
    "noted": ("Noted, thank you. How can I help?", "好的，请问有什么可以帮您？"),
    "recalled": ("You told me: {fact}.", "您之前说的是：{fact}。"),
    "forgotten": ("I do not think you have told me that.", "您好像还没有告诉过我。"),
}
RECALL = (
    r"(?i)what('s| is| was) my name|did i (say|tell|give|mention)|我叫什么|我(刚才|之前|一开始)"
)
FACTS = {  # by what the question mentions
    "name|叫什么|名字": lambda text: re.findall(r"(?:[Mm]y name is |我叫)(?!什么)(\w+)", text),
    "order|订单": orders,
    "country|live|国家|住": lambda text: re.findall("(?i)" + "|".join(COUNTRIES.values()), text),
    "product|商品": lambda text: re.findall("(?i)" + "|".join(PRODUCTS.values()), text),
}


def write_answer(messages: list[Message]) -> str:
    said = user_messages(messages)
    chinese = bool(re.search(r"[\u4e00-\u9fff]", said[0]))

    def say(line: str, values: dict[str, Any] | None = None) -> str:
        return LINES[line][chinese].format_map(values or {})

    system = messages[0]["content"]
    intents = [intent for intent, _ in current_requests(said)]
    if "off_limits" in intents:
        return say("off_limits")
    if "ask one short question" in system:
        return say("unclear")
    if set(intents) == {"small_talk"}:
        if not re.search(RECALL, said[0]):
            return say("noted")
        fact = recall(said)
        return say("recalled", {"fact": fact}) if fact else say("forgotten")
    results = [json.loads(m["content"]) for m in messages if m["role"] == "tool"]
    parts = [describe(result, chinese) for result in results]
    if not results and "<skill>" in system:
        parts.append(say("which_product" if "stock_check" in intents else "which_order"))
    if "<passages>" in system:
        parts += re.findall(r"<passage [^>]*>.*\n(.*)", system)[:1] or [say("not_found")]
    return ("" if chinese else " ").join(parts)


def recall(said: list[str]) -> str | None:
    find = next((find for about, find in FACTS.items() if re.search(about, said[0])), None)
    return next(iter(latest(find, said[1:])), None) if find else None


def describe(result: Any, chinese: bool) -> str:
    try:
        return LINES[result["status"]][chinese].format_map(result)
    except (KeyError, TypeError):
        return LINES["failed"][chinese]
