"""Where the stack's data lives, and how its programs reach it."""

import os
import time
from collections.abc import Callable

from cql import CqlError, Session
from jetstream import JetStream, JetStreamError

DATACENTER = "ncp"
KEYSPACE = "nvcf_api"
API_STREAM = "NvcfApiEvents"
TASK_STREAM = "CreateNvcaFunctionTaskStream"


class NotYetError(Exception):
    """A store answers, but is not yet in the state that is needed."""


STORE_ERRORS = (OSError, CqlError, JetStreamError, NotYetError)


def open_cassandra(timeout: float, password: str | None = None) -> Session:
    return Session(
        "cassandra.cassandra-system.svc.cluster.local.",
        os.environ["CASSANDRA_USERNAME"],
        password or os.environ["CASSANDRA_PASSWORD"],
        timeout,
    )


def open_nats(timeout: float) -> JetStream:
    return JetStream("nats.nats-system.svc.cluster.local.", timeout)


def replication(factor: int) -> str:
    return f"replication = {{'class': 'NetworkTopologyStrategy', '{DATACENTER}': {factor}}}"


def require_schema_agreement(session: Session) -> None:
    tables = ("system.local", "system.peers")
    versions = {
        row[0]
        for t in tables
        for row in session.query(f"SELECT schema_version FROM {t}")
    }
    if len(versions) > 1:
        raise NotYetError("the members do not agree on the schema")


def require_current(nats: JetStream, name: str) -> None:
    """Passes if the stream has a leader, and all the replicas it asks for have caught up."""
    stream = nats.stream(name)
    if stream is None:
        raise NotYetError(f"stream {name} does not exist")
    cluster = stream.get("cluster", {})
    followers = sum(peer["current"] for peer in cluster.get("replicas", []))
    if followers + 1 != stream["config"]["num_replicas"] or (
        followers and not cluster.get("leader")
    ):
        raise NotYetError(f"stream {name} is catching up")


def persist(goal: str, attempt: Callable[[], object], seconds: float = 600) -> None:
    """Repeats an attempt until no store objects, and logs each new objection."""
    deadline = time.monotonic() + seconds
    last = None
    while True:
        try:
            attempt()
        except STORE_ERRORS as error:
            if time.monotonic() > deadline:
                raise SystemExit(
                    f"{goal}: gave up after {seconds:.0f} s: {error}"
                ) from error
            if str(error) != last:
                print(f"{goal}: waiting: {error}")
                last = str(error)
            time.sleep(0.5)
        else:
            print(f"{goal}: done")
            return
