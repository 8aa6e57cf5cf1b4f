"""A stand-in for the Hugging Face hub on loopback, with one repository."""

import hashlib
import json
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import unquote, urlsplit

REPOSITORY = "org/tiny-GGUF"


class Hub:
    def __init__(self):
        self.files, self.commit, self.downloads = {}, "1" * 40, []
        self._http = ThreadingHTTPServer(("127.0.0.1", 0), type("Handler", (_Handler,), {"hub": self}))
        self.url = f"http://127.0.0.1:{self._http.server_port}"
        threading.Thread(target=self._http.serve_forever, args=(0.01,), daemon=True).start()

    def close(self):
        self._http.shutdown()
        self._http.server_close()


class _Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        path, files = unquote(urlsplit(self.path).path), self.hub.files
        name = path.removeprefix(f"/{REPOSITORY}/resolve/").partition("/")[2]
        if path.startswith(f"/api/models/{REPOSITORY}"):
            listed = [{"rfilename": name} for name in files]
            self._send(200, json.dumps({"id": REPOSITORY, "siblings": listed}).encode())
        elif name in files:
            self.hub.downloads += [name] if self.command == "GET" else []
            self._send(200, files[name], etag=f'"{hashlib.sha256(files[name]).hexdigest()}"')
        else:
            self._send(404, b"{}", **{"x-error-code": "RepoNotFound"})

    do_HEAD = do_GET

    def _send(self, status, body, **headers):
        self.send_response(status)
        for name, value in {"content-length": len(body), "x-repo-commit": self.hub.commit, **headers}.items():
            self.send_header(name, str(value))
        self.end_headers()
        self.wfile.write(body if self.command == "GET" else b"")

    def log_message(self, *_):
        pass
