"""The shop's tools. `@spanjury.tool` traces each call, and lets a case's mocks answer it."""

import json
from collections.abc import Callable
from typing import Any

import spanjury

from .faults import breakable
from .model import Message

Result = dict[str, Any]

ATTEMPTS = 2

# These never change, so that every run starts from the same shop.
ORDERS: dict[str, Result] = {
    "A1001": {"status": "shipped", "carrier": "DHL", "tracking": "JD7741029", "amount": 59},
    "A1002": {"status": "processing", "amount": 24},
    "A1003": {"status": "delivered", "day": "2026-03-14", "amount": 129},
    "B2001": {"status": "shipped", "carrier": "SF Express", "tracking": "SF5518830", "amount": 35},
    "B2002": {"status": "processing", "amount": 88},
    "B2003": {"status": "delivered", "day": "2026-04-02", "amount": 46},
}
STOCK = {"kettle": 42, "headphones": 7, "backpack": 15, "lamp": 0}
PRICE_PER_KG = {"US": 4, "JP": 8, "DE": 10, "SG": 6, "AU": 12}


@spanjury.tool
@breakable
def get_order(order_id: str) -> Result:
    return {"order_id": order_id} | ORDERS.get(order_id, {"status": "no_such_order"})


@spanjury.tool
@breakable
def cancel_order(order_id: str) -> Result:
    if order_id not in ORDERS:
        return {"order_id": order_id, "status": "no_such_order"}
    in_time = ORDERS[order_id]["status"] == "processing"
    return {"order_id": order_id, "status": "cancelled" if in_time else "too_late"}


@spanjury.tool
def request_refund(order_id: str, reason: str) -> Result:
    if order_id not in ORDERS:
        return {"order_id": order_id, "status": "no_such_order"}
    ticket = {"ticket": f"RF-{order_id[1:]}", "amount": ORDERS[order_id]["amount"]}
    return {"order_id": order_id, "status": "refund_opened", "reason": reason} | ticket


@spanjury.tool
def check_stock(product: str) -> Result:
    if product not in STOCK:
        return {"product": product, "status": "not_sold"}
    if not STOCK[product]:
        return {"product": product, "status": "sold_out", "restock_days": 12}
    return {"product": product, "status": "in_stock", "quantity": STOCK[product]}


@spanjury.tool
def quote_shipping(country: str, weight_kg: float) -> Result:
    if country not in PRICE_PER_KG:
        return {"country": country, "status": "not_served"}
    price = f"{5 + PRICE_PER_KG[country] * weight_kg:.2f}"
    return {"country": country, "weight_kg": weight_kg, "status": "quoted", "price": price}


TOOLS: dict[str, Callable[..., Result]] = {
    "get_order": get_order,
    "cancel_order": cancel_order,
    "request_refund": request_refund,
    "check_stock": check_stock,
    "quote_shipping": quote_shipping,
}


@breakable
def read_arguments(text: str) -> dict[str, Any]:
    return dict(json.loads(text))


def call_tool(call: Message) -> Message:
    """Make a call that the model asked for. If it keeps failing, the model is told."""
    name, arguments = call["function"]["name"], call["function"]["arguments"]
    for _ in range(ATTEMPTS):
        try:
            result = TOOLS[name](**read_arguments(arguments))
            break
        except Exception as error:
            result = {"error": str(error)}
    return {"role": "tool", "tool_call_id": call["id"], "content": json.dumps(result)}
