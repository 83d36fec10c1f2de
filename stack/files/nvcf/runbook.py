"""The steps of scripts/raise-and-repair that talk to a store. They run in an API pod, which has the login."""

import argparse
from contextlib import closing

from stores import (
    API_STREAM,
    KEYSPACE,
    TASK_STREAM,
    open_cassandra,
    open_nats,
    persist,
    replication,
    require_current,
    require_schema_agreement,
)

COPIES = 3


def raise_keyspace() -> None:
    with closing(open_cassandra(timeout=15)) as session:
        session.query(f"ALTER KEYSPACE {KEYSPACE} WITH {replication(COPIES)}")
        persist("schema", lambda: require_schema_agreement(session), seconds=60)


def raise_streams() -> None:
    with closing(open_nats(timeout=5)) as nats:
        for name in (API_STREAM, TASK_STREAM):
            stream = nats.stream(name)
            if stream and stream["config"]["num_replicas"] < COPIES:
                nats.update(stream["config"] | {"num_replicas": COPIES})
            require_current(nats, name)


def main() -> None:
    steps = {"keyspace": raise_keyspace, "streams": raise_streams}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("step", choices=steps)
    step = parser.parse_args().step
    persist(f"raise {step}", steps[step], seconds=120)


if __name__ == "__main__":
    main()
