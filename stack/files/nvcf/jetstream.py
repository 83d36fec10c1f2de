"""Just enough of the NATS protocol to publish to JetStream and manage its streams."""

import json
import secrets
import socket
from typing import Any

Json = dict[str, Any]

STREAM_NOT_FOUND = 10059


class JetStreamError(Exception):
    """The server refused a request, or nothing was there to answer it."""

    def __init__(self, description: str, code: int = 0) -> None:
        super().__init__(description)
        self.code = code


class JetStream:
    """One connection, with one request in flight. After an OSError it must be closed."""

    def __init__(self, host: str, timeout: float) -> None:
        self._socket = socket.create_connection((host, 4222), timeout)
        self._input = self._socket.makefile("rb")
        self._inbox = f"_INBOX.{secrets.token_hex(8)}"
        self._requests = 0
        options = json.dumps({"verbose": False, "headers": True, "no_responders": True})
        self._socket.sendall(f"CONNECT {options}\r\nSUB {self._inbox}.* 1\r\n".encode())
        self.server: Json = json.loads(self._line().removeprefix("INFO"))

    def close(self) -> None:
        self._input.close()
        self._socket.close()

    def request(self, subject: str, body: Json | None = None) -> Json:
        self._requests += 1
        reply_to = f"{self._inbox}.{self._requests}"
        payload = "" if body is None else json.dumps(body)
        self._socket.sendall(
            f"PUB {subject} {reply_to} {len(payload)}\r\n{payload}\r\n".encode()
        )
        reply = self._reply(reply_to)
        if not reply:
            raise JetStreamError(f"nothing answers on {subject}")
        answer: Json = json.loads(reply)
        if error := answer.get("error"):
            raise JetStreamError(error.get("description", ""), error.get("err_code", 0))
        return answer

    def stream(self, name: str) -> Json | None:
        """What `nats stream info` shows, or None if there is no such stream."""
        try:
            return self.request(f"$JS.API.STREAM.INFO.{name}")
        except JetStreamError as error:
            if error.code == STREAM_NOT_FOUND:
                return None
            raise

    def create(self, config: Json) -> None:
        self.request(f"$JS.API.STREAM.CREATE.{config['name']}", config)

    def update(self, config: Json) -> None:
        self.request(f"$JS.API.STREAM.UPDATE.{config['name']}", config)

    def delete(self, name: str) -> None:
        self.request(f"$JS.API.STREAM.DELETE.{name}")

    def _reply(self, subject: str) -> bytes:
        while True:
            verb, *fields = self._line().split()
            if verb == "PING":
                self._socket.sendall(b"PONG\r\n")
            elif verb == "-ERR":
                raise ConnectionError(" ".join(fields))
            elif verb in ("MSG", "HMSG"):
                message = self._input.read(int(fields[-1]) + 2)[:-2]
                if fields[0] == subject:
                    return message[int(fields[-2]) :] if verb == "HMSG" else message

    def _line(self) -> str:
        line = self._input.readline()
        if not line.endswith(b"\n"):
            raise ConnectionError("NATS closed the connection")
        return line.decode()
