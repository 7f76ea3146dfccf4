"""Record the Claude Agent SDK's command against a scripted local model, into recordings/.

    python -m tests.traces.record_claude PATH/claude_agent_sdk/_bundled/claude

The SDK starts that command, and the command writes the spans. This was version 2.1.358.
"""

import json
import subprocess
import sys
import threading
import uuid
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from tempfile import TemporaryDirectory

SESSION = str(uuid.UUID(int=1, version=4))
CALLS = [("Read", {"file_path": "stock.txt"}), ("Read", {"file_path": "missing.txt"})]
exported = {"traces": [], "logs": []}


def events(request):
    """A streamed reply: one tool call for each of CALLS, and then the answer."""
    done = sum(message["role"] == "assistant" for message in request["messages"])
    usage = {"input_tokens": 4, "cache_read_input_tokens": 9000, "cache_creation_input_tokens": 100}
    message = {"id": f"msg_{done}", "role": "assistant", "model": request["model"], "content": []}
    block, delta = {"type": "text", "text": ""}, {"type": "text_delta", "text": "还有 4 件。"}
    if done < len(CALLS):
        name, arguments = CALLS[done]
        block = {"type": "tool_use", "id": f"toolu_{done}", "name": name, "input": {}}
        delta = {"type": "input_json_delta", "partial_json": json.dumps(arguments)}
    stop = {"stop_reason": "tool_use" if done < len(CALLS) else "end_turn"}
    return [
        {"type": "message_start", "message": {"type": "message", **message, "usage": usage}},
        {"type": "content_block_start", "index": 0, "content_block": block},
        {"type": "content_block_delta", "index": 0, "delta": delta},
        {"type": "content_block_stop", "index": 0},
        {"type": "message_delta", "delta": stop, "usage": {"output_tokens": 80}},
        {"type": "message_stop"},
    ]


class ModelAndCollector(BaseHTTPRequestHandler):
    def do_POST(self):
        body = json.loads(self.read())
        reply, kind = "{}", "application/json"
        if self.path.startswith("/v1/messages"):
            lines = (f"event: {e['type']}\ndata: {json.dumps(e)}\n\n" for e in events(body))
            reply, kind = "".join(lines), "text/event-stream"
        else:
            exported[self.path.rpartition("/")[2]].append(body)
        self.send_response_only(200)
        self.send_header("content-type", kind)
        self.end_headers()
        self.wfile.write(reply.encode())

    def read(self):
        if length := self.headers["content-length"]:
            return self.rfile.read(int(length))
        body = b""
        while size := int(self.rfile.readline(), 16):
            body += self.rfile.read(size + 2)[:-2]
        return body


def record(command):
    server = ThreadingHTTPServer(("127.0.0.1", 0), ModelAndCollector)
    threading.Thread(target=server.serve_forever, daemon=True).start()
    url = f"http://127.0.0.1:{server.server_port}"
    switches = (
        *("CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC", "CLAUDE_CODE_ENABLE_TELEMETRY"),
        *("CLAUDE_CODE_ENHANCED_TELEMETRY_BETA", "OTEL_LOG_USER_PROMPTS"),
        *("OTEL_LOG_ASSISTANT_RESPONSES", "OTEL_LOG_TOOL_DETAILS", "OTEL_LOG_TOOL_CONTENT"),
    )
    with TemporaryDirectory() as home:
        Path(home, "stock.txt").write_text("K-7: 4")
        env = dict.fromkeys(switches, "1") | {
            "HOME": home,
            "ANTHROPIC_BASE_URL": url,
            "ANTHROPIC_API_KEY": "none",
            "OTEL_TRACES_EXPORTER": "otlp",
            "OTEL_LOGS_EXPORTER": "otlp",
            "OTEL_EXPORTER_OTLP_PROTOCOL": "http/json",
            "OTEL_EXPORTER_OTLP_ENDPOINT": url,
        }
        options = ["--model", "claude-sonnet-4-5", "--tools", "Read", "--session-id", SESSION]
        asked = [command, "-p", "K-7 还有货吗？", *options]
        subprocess.run(asked, cwd=home, env=env, stdin=subprocess.DEVNULL, check=True, timeout=120)
    for signal, requests in exported.items():
        key = f"resource{'Spans' if signal == 'traces' else 'Logs'}"
        resources = [each | {"resource": {}} for request in requests for each in request[key]]
        text = json.dumps({key: resources}, ensure_ascii=False).replace(home, "/shop")
        file = Path(__file__).with_name("recordings") / f"claude-code.{signal}.json"
        file.write_text(text.replace(SESSION, "claude-code"), "utf-8")


if __name__ == "__main__":
    record(sys.argv[1])
