"""The real `serve` command on a free port, and the official client for it."""

import json
import signal
import urllib.error
import urllib.request

import openai

from tests.support.workspace import wait_for


class Gateway:
    def __init__(self, workspace, *arguments, env=None):
        self.process = workspace.start("--port", "0", "--json", *arguments, name="serve", env=env, warm=True)
        line = self.process.stdout.readline()
        assert line, self.process.communicate()[1]
        self.url = json.loads(line)["url"]
        self.key = (env or {}).get("CLOUDEDGE_TOKEN", "none")
        self.client = openai.OpenAI(base_url=self.url, api_key=self.key, max_retries=0)

    def ask(self, asked, **fields):
        """The headers, and the completion or the list of its chunks."""
        messages = [{"role": "user", "content": asked}] if isinstance(asked, str) else asked
        raw = self.client.chat.completions.with_raw_response.create(model="any", messages=messages, **fields)
        return raw.headers, list(raw.parse()) if fields.get("stream") else raw.parse()

    def fetch(self, path, data=None, **headers):
        request = urllib.request.Request(self.url.removesuffix("/v1") + path, data, headers)
        try:
            with urllib.request.urlopen(request, timeout=30) as response:
                return response.status, response.read().decode()
        except urllib.error.HTTPError as error:
            return error.code, error.read().decode()

    def status(self):
        return json.loads(self.fetch("/status", authorization=f"Bearer {self.key}")[1])

    def reload(self):
        """Sends SIGHUP, and returns how the reload went."""
        before = self.status()["last_reload"]
        self.process.send_signal(signal.SIGHUP)
        return wait_for(lambda: (last := self.status()["last_reload"]) != before and last)


def text_of(chunks):
    return "".join(chunk.choices[0].delta.content or "" for chunk in chunks if chunk.choices)
