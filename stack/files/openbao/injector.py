"""An admission webhook that gives each container of a labelled pod OpenBao's address.

It has the place, labels and failure modes of OpenBao's agent injector, but adds no agent.
"""

import base64
import contextlib
import json
import signal
import socketserver
import ssl
import sys
from http import HTTPStatus
from http.server import BaseHTTPRequestHandler
from typing import Any

Json = dict[str, Any]

ADDRESS = {"name": "BAO_ADDR", "value": "http://openbao-server.vault-system.svc:8200"}


def admit(request: Json) -> Json:
    # First in the list, so that a container's own value wins.
    patch = [
        {
            "op": "add",
            "path": f"/spec/containers/{index}/env",
            "value": [ADDRESS, *container.get("env", [])],
        }
        for index, container in enumerate(request["object"]["spec"]["containers"])
    ]
    encoded = base64.b64encode(json.dumps(patch).encode()).decode()
    return {
        "uid": request["uid"],
        "allowed": True,
        "patchType": "JSONPatch",
        "patch": encoded,
    }


class Handler(BaseHTTPRequestHandler):
    timeout = 10

    def handle(self) -> None:
        # The readiness probe hangs up before the handshake.
        with contextlib.suppress(OSError):
            super().handle()

    def do_POST(self) -> None:
        review = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        response = admit(review.pop("request"))
        body = json.dumps(review | {"response": response}).encode()
        self.send_response(HTTPStatus.OK)
        self.send_header("Content-Type", "application/json")
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        self.wfile.write(body)


def main() -> None:
    signal.signal(signal.SIGTERM, lambda *_: sys.exit())
    tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    tls.load_cert_chain("/program/tls.crt", "/program/tls.key")
    socketserver.TCPServer.allow_reuse_address = True
    with socketserver.ThreadingTCPServer(("", 8443), Handler) as server:
        server.socket = tls.wrap_socket(
            server.socket, server_side=True, do_handshake_on_connect=False
        )
        server.serve_forever()


if __name__ == "__main__":
    main()
