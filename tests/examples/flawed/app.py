"""A small application with flaws that only a watchful test sees. Variables switch them on."""

import os
import signal
import socket
import sys
import threading
import time
import urllib.request
from contextlib import suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

LAG = float(os.environ.get("LAG", "0"))
STARTED = time.monotonic()
keys: dict[str, float] = {}
working = threading.Event()


class Handler(BaseHTTPRequestHandler):
    def log_message(self, format: str, *args: object) -> None:
        pass

    def reply(self, is_ok: bool, otherwise: int = 404) -> None:
        self.send_response(200 if is_ok else otherwise)
        self.send_header("Content-Length", "0")
        self.end_headers()

    def do_GET(self) -> None:
        if self.path == "/slow":
            time.sleep(8)
        if self.path.startswith("/keys/"):
            self.reply(keys.get(self.path, float("inf")) <= time.monotonic())
        else:
            self.reply(self.path != "/work" or working.is_set(), 503)

    def do_PUT(self) -> None:
        keys[self.path] = time.monotonic() + LAG
        self.reply(True)

    def do_DELETE(self) -> None:
        keys.pop(self.path, None)
        self.reply(True)

    def do_POST(self) -> None:
        """An old member stops working while it brings a new one up to date."""
        if time.monotonic() - STARTED > 30:
            working.clear()
            threading.Timer(8, working.set).start()
        self.reply(True)


def greet(peers: str) -> None:
    """Tells the other members that this one has started."""
    while True:
        with suppress(OSError):
            for address in socket.gethostbyname_ex(peers)[2]:
                with suppress(OSError):
                    urllib.request.urlopen(
                        f"http://{address}:8080/", b"", timeout=1
                    ).close()
            return
        time.sleep(0.5)


def crash_twice_after_the_first_start(folder: Path) -> None:
    starts = len(list(folder.glob("start-*")))
    (folder / f"start-{starts}").touch()
    if starts in (1, 2):
        sys.exit(1)


if "STARTS" in os.environ:
    crash_twice_after_the_first_start(Path(os.environ["STARTS"]))
if "PEERS" in os.environ:
    greet(os.environ["PEERS"])
# It goes on for a moment, in which its endpoint is removed, and then drops what it is doing.
signal.signal(signal.SIGTERM, lambda *_: threading.Timer(2, os._exit, [0]).start())
working.set()
ThreadingHTTPServer.request_queue_size = 256
ThreadingHTTPServer(("", 8080), Handler).serve_forever()
