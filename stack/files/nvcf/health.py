"""The API's own use of the stores: its stream, and the check behind /health."""

import socket
import threading
import time
from collections.abc import Callable
from typing import Generic, TypeVar

from cql import Consistency, Session
from jetstream import JetStream
from stores import API_STREAM, KEYSPACE, STORE_ERRORS, open_cassandra, open_nats

CACHE_SECONDS = 1
TIMEOUT_SECONDS = 1.5

Connection = TypeVar("Connection", Session, JetStream)


class Link(Generic[Connection]):
    """A connection that is kept while it works."""

    def __init__(self, connect: Callable[[float], Connection]) -> None:
        self._connect: Callable[[float], Connection] = connect
        self._connection: Connection | None = None
        self._lock = threading.Lock()

    def attempt(self, work: Callable[[Connection], object]) -> str | None:
        """Returns what went wrong. Tries twice, since a kept connection may lead to a member that left."""
        problem = None
        with self._lock:
            for _ in range(2):
                try:
                    self._connection = self._connection or self._connect(
                        TIMEOUT_SECONDS
                    )
                    work(self._connection)
                except STORE_ERRORS as error:
                    problem = str(error)
                    if self._connection:
                        self._connection.close()
                    self._connection = None
                else:
                    return None
        return problem


class Health:
    def __init__(self, consistency: Consistency, stream_replicas: int) -> None:
        self._consistency = consistency
        self._stream_replicas = stream_replicas
        self._cassandra = Link(open_cassandra)
        self._nats = Link(open_nats)
        self._lock = threading.Lock()
        self._problems: dict[str, str] = {}
        self._expires = 0.0

    def problems(self) -> dict[str, str]:
        """Each store that refused a write just now, with its reason."""
        with self._lock:
            if time.monotonic() >= self._expires:
                results = {
                    "cassandra": self._cassandra.attempt(self._write_row),
                    "nats": self._nats.attempt(
                        lambda nats: nats.request("nvcf.api.health", {})
                    ),
                }
                self._problems = {
                    store: why for store, why in results.items() if why is not None
                }
                self._expires = time.monotonic() + CACHE_SECONDS
            return self._problems

    def keep_stream(self) -> None:
        """Creates the API's stream whenever it is missing, and never changes one that exists."""
        while True:
            time.sleep(1 if self._nats.attempt(self._create_stream) else 5)

    def _write_row(self, session: Session) -> None:
        row = f"('{socket.gethostname()}', toTimestamp(now()))"
        statement = (
            f"INSERT INTO {KEYSPACE}.health (pod, seen) VALUES {row} USING TTL 3600"
        )
        session.query(statement, self._consistency)

    def _create_stream(self, nats: JetStream) -> None:
        if nats.stream(API_STREAM) is None:
            nats.create(
                {
                    "name": API_STREAM,
                    "subjects": ["nvcf.api.>"],
                    "storage": "file",
                    "num_replicas": self._stream_replicas,
                    "max_msgs": 10_000,
                }
            )
            print(f"created stream {API_STREAM}")
