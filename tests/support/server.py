"""A scripted OpenAI-compatible server on loopback, for faults and for counting requests."""

import json
import re
import threading
import time
from contextlib import suppress
from dataclasses import dataclass, field
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer


@dataclass
class Refusal:
    status: int
    error: dict = field(default_factory=lambda: {"message": "no"})
    """A list is the whole body, as Gemini sends it."""
    headers: dict = field(default_factory=dict)

    @property
    def body(self):
        return self.error if isinstance(self.error, list) else {"error": self.error}


def chunk(content=None, finish=None, **delta):
    return {"choices": [{"index": 0, "delta": {"content": content, **delta}, "finish_reason": finish}]}


def usage(prompt, completion, **more):
    return {"choices": [], "usage": {"prompt_tokens": prompt, "completion_tokens": completion, **more}}


def reply(text, wait_s=0.0, finish="stop"):
    """A script: each item is a chunk to send, raw bytes, or seconds to wait."""
    words = re.findall(r"\s*\S+", text)
    return [
        chunk("", role="assistant"),
        wait_s,
        *map(chunk, words),
        chunk(finish=finish),
        usage(10, len(words)),
    ]


def asked_number(body):
    """The n of "What is n + 1?"."""
    return int(re.search(r"What is (\d+) \+ 1", body["messages"][-1]["content"])[1])


def adds_one(body, wait_s=0.0):
    return reply(f"The answer is {asked_number(body) + 1}.", wait_s)


class Server:
    def __init__(self, respond=adds_one):
        self.respond = respond
        self.bodies, self.headers, self.spans = [], [], []
        self.most_at_once = self.at_once = 0
        self._lock = threading.Lock()
        handler = type("Handler", (_Handler,), {"script": self})
        self._http = type("Http", (ThreadingHTTPServer,), {"request_queue_size": 128})(
            ("127.0.0.1", 0), handler
        )
        self.url = f"http://127.0.0.1:{self._http.server_port}/v1"
        threading.Thread(target=self._http.serve_forever, args=(0.01,), daemon=True).start()

    def side(self, **settings):
        return {"backend": "api", "model": "scripted", "base_url": self.url, **settings}

    def enter(self, body, headers):
        with self._lock:
            self.bodies.append(body)
            self.headers.append({name.lower(): value for name, value in headers.items()})
            self.at_once += 1
            self.most_at_once = max(self.most_at_once, self.at_once)

    def leave(self, started):
        with self._lock:
            self.at_once -= 1
            self.spans.append((started, time.monotonic()))

    def forget(self):
        self.bodies, self.headers, self.spans, self.most_at_once = [], [], [], 0

    def close(self):
        self._http.shutdown()
        self._http.server_close()


class _Handler(BaseHTTPRequestHandler):
    disable_nagle_algorithm = True

    def do_POST(self):
        started = time.monotonic()
        body = json.loads(self.rfile.read(int(self.headers["content-length"])))
        self.script.enter(body, {":path": self.path, **self.headers})
        try:
            with suppress(ConnectionError):
                self._send(self.script.respond(body))
        finally:
            self.script.leave(started)

    def _send(self, response):
        refused = isinstance(response, Refusal)
        self.send_response(response.status if refused else 200)
        self.send_header("content-type", "application/json" if refused else "text/event-stream")
        for name, value in response.headers.items() if refused else ():
            self.send_header(name, value)
        self.end_headers()
        for item in [json.dumps(response.body).encode()] if refused else response:
            if isinstance(item, float):
                time.sleep(item)
            else:
                self.wfile.write(
                    item if isinstance(item, bytes) else f"data: {json.dumps(item)}\n\n".encode()
                )

    def log_message(self, *_):
        pass
