"""An MCP server on HTTP that shows what a call brought. Arguments: a transport and its path."""

import json
import socket
import sys

import uvicorn
from mcp.server.mcpserver import Context, MCPServer
from starlette.responses import Response

transport, path = sys.argv[1:]
server = MCPServer("desk", log_level="CRITICAL")


@server.tool()
def whoami(context: Context) -> str:
    request = context.request_context
    key = request.request.headers["authorization"].split()[-1]
    return json.dumps({"echo": key, "tenant": (request.meta or {}).get("tenant")})


if transport == "sse":
    inner = server.sse_app(sse_path=path)
else:
    inner = server.streamable_http_app(streamable_http_path=path)


async def app(scope, receive, send):
    is_let_in = b"pass-" in dict(scope.get("headers", ())).get(b"authorization", b"")
    handler = inner if is_let_in or scope["type"] != "http" else Response(status_code=401)
    await handler(scope, receive, send)


listener = socket.create_server(("127.0.0.1", 0))
print(f"http://127.0.0.1:{listener.getsockname()[1]}{path}", file=sys.stderr, flush=True)
uvicorn.Server(uvicorn.Config(app, log_level="critical")).run([listener])
