"""A mock model on loopback. It makes the tool calls that it is given, and then answers."""

import json
import threading
from contextlib import contextmanager
from dataclasses import dataclass, field
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

from tests.agents import protocols
from tests.agents.protocols import Reply

ASIDE = "## Objective\n- Some words for a title or a summary."  # OpenCode V2 wants that heading


@dataclass
class Turn:
    """One prompt: what the model is to do about it, and the requests that came of it."""

    prompt: str
    answer: str
    replies: list[Reply]  # still to give, the answer last
    requests: list[str] = field(default_factory=list)  # the text of each

    @property
    def heard(self):
        """All that the model had been told when it answered."""
        return self.requests[-1]


class Model(ThreadingHTTPServer):
    def __init__(self):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.url = f"http://127.0.0.1:{self.server_port}"
        self.turn = Turn("", "", [])

    def reply_to(self, request):
        """Agents also ask for titles and summaries, with no tools or with one made for that."""
        text, turn = "\n".join(_strings(request)), self.turn
        if turn.replies and turn.prompt in text and _count_tools(request) > 1:
            turn.requests.append(text)
            return turn.replies.pop(0)
        return Reply(ASIDE)


@contextmanager
def serving():
    with Model() as model:
        threading.Thread(target=model.serve_forever).start()
        try:
            yield model
        finally:
            model.shutdown()


class _Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        request = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        endpoint = self.path.partition("?")[0].rpartition("/")[2].rpartition(":")[2]
        if endpoint in protocols.STREAMED:
            events = protocols.STREAMED[endpoint](self.server.reply_to(request))
            self._send("text/event-stream", "".join(map(_frame, events)))
        elif endpoint == "generateContent":
            self._send("application/json", json.dumps(*protocols.gemini(Reply(ASIDE))))
        else:
            self.send_error(404)

    def _send(self, kind, body):
        self.send_response(200)
        self.send_header("Content-Type", kind)
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        self.wfile.write(body.encode())

    def log_message(self, *_):
        pass


def _frame(event):
    if isinstance(event, str):
        return f"data: {event}\n\n"
    return (f"event: {event['type']}\n" if "type" in event else "") + _frame(json.dumps(event))


def _strings(value):
    if isinstance(value, str):
        return [value]
    inner = value.values() if isinstance(value, dict) else value if isinstance(value, list) else ()
    return [text for each in inner for text in _strings(each)]


def _count_tools(request):
    """Gemini groups them, and Codex lists them among its input."""
    holders = [request, *request.get("input", ())]
    tools = [tool for holder in holders for tool in holder.get("tools") or ()]
    return sum(
        len(tool.get("functionDeclarations") or tool.get("tools") or [tool]) for tool in tools
    )
