"""Keeps each order in a file. PUT, GET and DELETE /orders/ID need the header X-Token."""

import os
import re
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

FOLDER = Path(os.environ["FOLDER"])
PAGES = {"/healthz": b"taking orders\n", "/metrics": b"orders_open 1\n"}


class Orders(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def handle_any(self) -> None:
        status, body = self.answer(
            self.rfile.read(int(self.headers.get("content-length", 0)))
        )
        self.send_response_only(status)
        self.send_header("content-type", "text/plain")
        self.send_header("content-length", str(len(body)))
        self.end_headers()
        self.wfile.write(body)

    def answer(self, body: bytes) -> tuple[int, bytes]:
        if self.path in PAGES:
            return 200, PAGES[self.path]
        if self.headers.get("x-token") != os.environ["TOKEN"]:
            return 401, b""
        order = re.fullmatch(r"/orders/([\w-]+)", self.path)
        if not order:
            return 404, b""
        file = FOLDER / order[1]
        if self.command == "PUT":
            with file.open("wb", buffering=0) as out:
                out.write(body)
                os.fsync(out)
        elif self.command == "DELETE":
            file.unlink(missing_ok=True)
        else:
            return (200, file.read_bytes()) if file.exists() else (404, b"")
        return 200, b""

    do_GET = do_PUT = do_DELETE = handle_any


ThreadingHTTPServer.request_queue_size = 128
address = (os.environ.get("HOST", ""), int(os.environ["PORT"]))
ThreadingHTTPServer(address, Orders).serve_forever()
