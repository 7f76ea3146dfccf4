"""A real MCP server, which notes each call of a tool in the file that it is given."""

import sys
from pathlib import Path

from mcp.server.mcpserver import MCPServer
from mcp.server.mcpserver.exceptions import ToolError

server = MCPServer("shop")
calls = Path(sys.argv[1])


@server.tool()
def stock(sku: str, password: str = "") -> int:
    with calls.open("a") as file:
        print(sku, file=file)
    if sku == "gone":
        raise ToolError("no such item")
    return len(calls.read_text().split())


@server.resource("shop://hours")
def hours() -> str:
    return "9 to 5"


server.run()
