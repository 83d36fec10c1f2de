"""The shop's three programs. The API queues an order, and a worker charges it in the ledger."""

import json
import os
import queue
import sqlite3
import sys
import threading
import time
from http.client import HTTPConnection
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import Any

import pika  # type: ignore[import-not-found]

TROUBLE = (pika.exceptions.AMQPError, OSError)


def channel() -> Any:
    # With the default heartbeat, a worker waits for minutes on a node that has died.
    broker = pika.ConnectionParameters(
        "rabbitmq",
        credentials=pika.PlainCredentials("app", os.environ["PASSWORD"]),
        heartbeat=3,
        socket_timeout=1,
    )
    return pika.BlockingConnection(broker).channel()


def ask_ledger(method: str, key: str) -> tuple[int, bytes]:
    connection = HTTPConnection("ledger", timeout=5)
    try:
        connection.request(method, f"/orders/{key}")
        answer = connection.getresponse()
        return answer.status, answer.read()
    finally:
        connection.close()


class Handler(BaseHTTPRequestHandler):
    disable_nagle_algorithm = True

    def log_message(self, *_: object) -> None:
        pass

    def reply(self, status: int, body: bytes = b"") -> None:
        self.send_response(status)
        self.send_header("content-length", str(len(body)))
        self.end_headers()
        self.wfile.write(body)

    def key(self) -> str:
        return self.path.rsplit("/", 1)[1]


class Api(Handler):
    idle: queue.LifoQueue[Any] = queue.LifoQueue()

    def do_POST(self) -> None:
        order = json.loads(self.rfile.read(int(self.headers["content-length"])))
        # The broker closes a connection that has been idle, so the pool may hold dead ones.
        while True:
            try:
                own, is_new = self.idle.get_nowait(), False
            except queue.Empty:
                own, is_new = None, True
            try:
                if is_new:
                    own = channel()
                    own.confirm_delivery()
                persistent = pika.BasicProperties(delivery_mode=2)
                own.basic_publish("", "orders", order["id"], persistent, mandatory=True)
            except TROUBLE:
                if is_new:
                    return self.reply(503)
            else:
                self.idle.put(own)
                return self.reply(202)

    def do_GET(self) -> None:
        if self.path == "/healthz":
            return self.reply(200)
        try:
            self.reply(*ask_ledger(self.command, self.key()))
        except OSError:
            self.reply(503)

    do_DELETE = do_GET


class Ledger(Handler):
    database = sqlite3.connect(":memory:", check_same_thread=False)
    database.executescript("create table charges(id); create index ids on charges(id)")
    lock = threading.RLock()

    def run(self, statement: str) -> Any:
        with self.lock:
            return self.database.execute(statement, [self.key()]).fetchone()

    def charges(self) -> int:
        return int(self.run("select count(*) from charges where id = ?")[0])

    def do_POST(self) -> None:
        with self.lock:
            if os.environ["IDEMPOTENT"] != "true" or not self.charges():
                self.run("insert into charges values (?)")
        self.reply(201)

    def do_GET(self) -> None:
        charges = self.charges()
        found = charges or self.path == "/healthz"
        self.reply(200 if found else 404, json.dumps({"charges": charges}).encode())

    def do_DELETE(self) -> None:
        self.run("delete from charges where id = ?")
        self.reply(204)


def work() -> None:
    while True:
        try:
            own = channel()
            own.basic_qos(prefetch_count=10)
            for delivery, _, key in own.consume("orders"):
                ask_ledger("POST", key.decode())
                own.basic_ack(delivery.delivery_tag)
        except TROUBLE as error:
            print(repr(error), flush=True)
            time.sleep(1)


if sys.argv[1] == "worker":
    work()
ThreadingHTTPServer.request_queue_size = 128
handler = Api if sys.argv[1] == "api" else Ledger
ThreadingHTTPServer(("", 8080), handler).serve_forever()
