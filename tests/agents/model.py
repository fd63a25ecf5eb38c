"""A mock model on loopback. It makes the tool calls that it is given, and then answers."""

import json
import threading
from contextlib import contextmanager
from dataclasses import dataclass, field
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

from tests.agents import protocols
from tests.agents.protocols import Reply

# The reply to a request for a title or a summary. OpenCode V2 requires the heading.
SUMMARY = "## Objective\n- Some words for a title or a summary."


@dataclass
class Exchange:
    """One prompt, the replies that the model is to give, and the requests that it received."""

    prompt: str
    answer: str
    replies: list[Reply]  # still to give, the answer last
    requests: list[str] = field(default_factory=list)  # the text of each
    documents: list[dict] = field(default_factory=list)  # each as it was sent

    @property
    def last_request(self):
        """The text of the last request: all that the model had been told when it answered."""
        return self.requests[-1]


class Model(ThreadingHTTPServer):
    """An HTTP server that plays the replies of the current exchange."""

    def __init__(self):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.url = f"http://127.0.0.1:{self.server_port}"
        self.exchange = Exchange("", "", [])

    def reply_to(self, request):
        """Return the exchange's next reply, or SUMMARY if the request is not part of the exchange.

        Agents also ask for titles and summaries, with no tools or with one made for that.
        """
        text = "\n".join(_strings(request))
        exchange = self.exchange
        if exchange.replies and exchange.prompt in text and _count_tools(request) > 1:
            exchange.requests.append(text)
            exchange.documents.append(request)
            return exchange.replies.pop(0)
        return Reply(SUMMARY)


@contextmanager
def serving():
    """Run a mock model in a thread, and yield it."""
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
            self._send("text/event-stream", "".join(map(_format_event, events)))
        elif endpoint == "generateContent":
            [response] = protocols.gemini(Reply(SUMMARY))
            self._send("application/json", json.dumps(response))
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


def _format_event(event):
    """Return a string or a JSON object as a server-sent event."""
    if isinstance(event, str):
        return f"data: {event}\n\n"
    return (f"event: {event['type']}\n" if "type" in event else "") + _format_event(
        json.dumps(event)
    )


def _strings(value):
    """Return every string value in a JSON document."""
    if isinstance(value, str):
        return [value]
    if isinstance(value, dict):
        return _strings(list(value.values()))
    if isinstance(value, list):
        return [text for each in value for text in _strings(each)]
    return []


def _count_tools(request):
    """Count the tools that a request offers.

    Gemini groups them, and Codex lists them among its input.
    """
    holders = [request, *request.get("input", ())]
    tools = [tool for holder in holders for tool in holder.get("tools") or ()]
    return sum(
        len(tool.get("functionDeclarations") or tool.get("tools") or [tool]) for tool in tools
    )
