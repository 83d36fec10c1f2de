"""The set-up job: brings the login, the keyspaces and the task stream to what the chart's values say.

Every step may be cut short and run again.
"""

import argparse
import json
import os
from contextlib import closing

from cql import Consistency, CqlError, Session, literal
from stores import (
    API_STREAM,
    DATACENTER,
    KEYSPACE,
    TASK_STREAM,
    NotYetError,
    open_cassandra,
    open_nats,
    persist,
    replication,
    require_current,
    require_schema_agreement,
)

FACTORY_PASSWORD = "cassandra"
TIMEOUT_SECONDS = 15
# A comment on the health table. It tells a factor that a value forced, which goes when the value does,
# from one that is left over from a smaller ring, which stays until the runbook raises it.
PINNED = "replication pinned by the chart"


def log_in(members: int) -> Session:
    """Returns a session on the whole ring, having replaced the factory's password."""
    try:
        session, is_new = open_cassandra(TIMEOUT_SECONDS), False
    except CqlError:
        session, is_new = open_cassandra(TIMEOUT_SECONDS, FACTORY_PASSWORD), True
    joined = 1 + sum(
        row[0] is not None for row in session.query("SELECT tokens FROM system.peers")
    )
    if joined < members:
        raise NotYetError(f"{joined} of {members} members have joined")
    if is_new:
        password = literal(os.environ["CASSANDRA_PASSWORD"])
        session.query(f"ALTER ROLE cassandra WITH PASSWORD = {password}")
    return session


def change_schema(session: Session, statement: str) -> None:
    session.query(statement)
    persist("schema", lambda: require_schema_agreement(session), seconds=60)


def set_factor(session: Session, keyspace: str, factor: int) -> None:
    where = f"keyspace_name = '{keyspace}'"
    [found] = session.texts(
        f"SELECT toJson(replication) FROM system_schema.keyspaces WHERE {where}"
    )
    if json.loads(found).get(DATACENTER) != str(factor):
        change_schema(session, f"ALTER KEYSPACE {keyspace} WITH {replication(factor)}")


def repair(session: Session, keyspace: str) -> None:
    """A read at ALL writes each row to every replica that lacks it, which suits tables this small."""
    where = f"keyspace_name = '{keyspace}'"
    for table in session.texts(
        f"SELECT table_name FROM system_schema.tables WHERE {where}"
    ):
        session.query(f'SELECT * FROM {keyspace}."{table}"', Consistency.ALL)


def set_up_cassandra(options: argparse.Namespace) -> None:
    with closing(log_in(options.cassandra_members)) as session:
        set_factor(session, "system_auth", options.auth_factor)
        repair(session, "system_auth")

        factor = options.pinned_factor or min(3, options.cassandra_members)
        table = f"{KEYSPACE}.health"
        change_schema(
            session,
            f"CREATE KEYSPACE IF NOT EXISTS {KEYSPACE} WITH {replication(factor)}",
        )
        change_schema(
            session,
            f"CREATE TABLE IF NOT EXISTS {table} (pod text PRIMARY KEY, seen timestamp)",
        )

        where = f"keyspace_name = '{KEYSPACE}' AND table_name = 'health'"
        was_pinned = session.texts(
            f"SELECT comment FROM system_schema.tables WHERE {where}"
        ) == [PINNED]
        if options.pinned_factor and not was_pinned:
            change_schema(session, f"ALTER TABLE {table} WITH comment = '{PINNED}'")
        if options.pinned_factor or was_pinned:
            set_factor(session, KEYSPACE, factor)
            if not options.skip_repair:
                repair(session, KEYSPACE)
        if was_pinned and not options.pinned_factor:
            change_schema(session, f"ALTER TABLE {table} WITH comment = ''")


def set_up_nats(options: argparse.Namespace) -> None:
    wanted = {
        "name": TASK_STREAM,
        "subjects": ["Create.NVCA.>"],
        "retention": "workqueue",
        "storage": options.stream_storage,
        "num_replicas": options.stream_replicas,
    }
    with closing(open_nats(timeout=3)) as nats:
        if options.nats_servers > 1 and "cluster" not in nats.server:
            raise NotYetError(
                "this server has yet to restart as a member of the cluster"
            )
        stream = nats.stream(TASK_STREAM)
        # NATS can change a stream's replicas, but not its storage.
        if stream and stream["config"]["storage"] != wanted["storage"]:
            nats.delete(TASK_STREAM)
            stream = None
        if stream is None:
            nats.create(wanted)
        elif stream["config"]["num_replicas"] != wanted["num_replicas"]:
            nats.update(stream["config"] | wanted)
        for name in (TASK_STREAM, API_STREAM):
            require_current(nats, name)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    for count in (
        "cassandra-members",
        "auth-factor",
        "nats-servers",
        "stream-replicas",
    ):
        parser.add_argument(f"--{count}", type=int, required=True)
    parser.add_argument("--stream-storage", required=True)
    parser.add_argument("--pinned-factor", type=int)
    parser.add_argument("--skip-repair", action="store_true")
    options = parser.parse_args()
    if options.cassandra_members:
        persist("cassandra", lambda: set_up_cassandra(options))
    if options.nats_servers:
        persist("nats", lambda: set_up_nats(options))


if __name__ == "__main__":
    main()
