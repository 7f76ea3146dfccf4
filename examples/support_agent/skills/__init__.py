"""Skills: a tool, and instructions for it that are read only when the skill is chosen."""

from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import spanjury


@dataclass(frozen=True)
class Skill:
    when: str  # completes "the customer ..."
    tool: dict[str, Any]
    instructions: str = ""


def _tool(name: str, **parameters: dict[str, Any]) -> dict[str, Any]:
    schema = {"type": "object", "properties": parameters, "required": list(parameters)}
    return {"type": "function", "function": {"name": name, "parameters": schema}}


_ORDER = {"type": "string", "description": "A letter and four digits"}
_REASON = {"enum": ["damaged", "wrong_item", "changed_mind"]}
_COUNTRY = {"type": "string", "description": "A two-letter ISO code"}

SKILLS = {
    "order_status": Skill("asks where an order is", _tool("get_order", order_id=_ORDER)),
    "cancel_order": Skill("wants to cancel an order", _tool("cancel_order", order_id=_ORDER)),
    "refund": Skill(
        "wants their money back for an order",
        _tool("request_refund", order_id=_ORDER, reason=_REASON),
    ),
    "stock_check": Skill(
        "asks whether a product is in stock", _tool("check_stock", product={"type": "string"})
    ),
    "shipping_quote": Skill(
        "asks what sending a parcel costs",
        _tool("quote_shipping", country=_COUNTRY, weight_kg={"type": "number"}),
    ),
}


def load_skill(name: str) -> Skill:
    with spanjury.load("skill", name):
        text = Path(__file__).with_name(f"{name}.md").read_text(encoding="utf-8")
    return replace(SKILLS[name], instructions=text)
