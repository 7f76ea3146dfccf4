"""Between a mock's outcome and an MCP tool result."""

import json
from contextlib import suppress
from typing import Any

from mcp.types import CallToolResult, TextContent, Tool
from pydantic import ValidationError

from spanjury.values import to_json, to_text


def failure(message: str) -> CallToolResult:
    return CallToolResult(content=[TextContent(type="text", text=message)], is_error=True)


def as_result(response: Any, tool: Tool | None) -> CallToolResult:
    """A response is a whole MCP result, as recorded, or just the value that the tool returns."""
    blocks = response.get("content") if isinstance(response, dict) else None
    if isinstance(blocks, list) and response.keys() <= {"content", "structuredContent"}:
        with suppress(ValidationError):
            return CallToolResult.model_validate(response)
    text = TextContent(type="text", text=to_text(response))
    schema = tool.output_schema if tool else None
    return CallToolResult(content=[text], structured_content=schema and _shaped(response, schema))


def _shaped(value: Any, schema: dict[str, Any]) -> Any:
    """Clients check structured content against the tool's schema."""
    properties = schema.get("properties", {})
    wraps = properties.keys() == {"result"}  # how MCP servers return what is not an object
    if (
        isinstance(value, str)
        and (properties["result"] if wraps else schema).get("type") != "string"
    ):
        with suppress(ValueError):
            value = json.loads(value)
    wrapped = isinstance(value, dict) and value.keys() == {"result"}
    return {"result": value} if wraps and not wrapped else value


def text_of(result: CallToolResult) -> str:
    texts = [b.text if isinstance(b, TextContent) else f"<{b.type}>" for b in result.content]
    if not texts and result.structured_content is not None:
        return to_json(result.structured_content)
    return "\n".join(texts)


def as_outcome(result: CallToolResult) -> dict[str, Any]:
    if result.is_error:
        return {"error": text_of(result)}
    only_text = [block.type for block in result.content] == ["text"]
    if only_text and result.structured_content is None:
        return {"response": text_of(result)}
    kept = {"content", "structured_content"}
    whole = result.model_dump(mode="json", by_alias=True, exclude_none=True, include=kept)
    return {"response": whole}
