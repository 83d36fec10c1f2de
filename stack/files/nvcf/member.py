"""Runs before a Cassandra member's first start: chooses its rack, and finds the member that it replaces."""

import json
import os
import socket
import ssl
from contextlib import closing
from pathlib import Path
from urllib.request import Request, urlopen

from cql import CqlError, Session

DATA = Path("/var/lib/cassandra")
ACCOUNT = Path("/var/run/secrets/kubernetes.io/serviceaccount")
RACKS = 3


def node_label(label: str) -> str:
    request = Request(
        f"https://kubernetes.default.svc/api/v1/nodes/{os.environ['NODE']}",
        headers={"Authorization": f"Bearer {(ACCOUNT / 'token').read_text()}"},
    )
    trust = ssl.create_default_context(cafile=ACCOUNT / "ca.crt")
    with urlopen(request, timeout=10, context=trust) as response:
        return str(json.load(response)["metadata"]["labels"][label])


def is_silent(address: str) -> bool:
    try:
        socket.create_connection((address, 9042), timeout=1).close()
    except OSError:
        return True
    return False


def former_self(rack: str) -> str | None:
    """In a ring with one member to a rack, a silent member of ours is this one before it lost its disk."""
    host = "cassandra.cassandra-system.svc.cluster.local."
    login = os.environ["CASSANDRA_USERNAME"], os.environ["CASSANDRA_PASSWORD"]
    try:
        with closing(Session(host, *login, timeout=3)) as session:
            rows = session.texts("SELECT JSON peer, rack FROM system.peers")
    except (OSError, CqlError):
        # The ring is only being founded.
        return None
    peers = [json.loads(row) for row in rows]
    mates = [peer["peer"] for peer in peers if peer["rack"] == rack]
    return next(filter(is_silent, mates), None) if len(peers) < RACKS else None


def keep(name: str, text: str) -> None:
    """Without the sync, a power cut leaves the file empty, and the member never starts again."""
    with (DATA / name).open("w") as file:
        file.write(text)
        file.flush()
        os.fsync(file.fileno())


def main() -> None:
    if (DATA / "rack").exists() and (DATA / "rack").read_text():
        return
    ordinal = int(socket.gethostname().rpartition("-")[2])
    label = os.environ["RACK_LABEL"]
    rack = node_label(label) if label else f"r{ordinal % RACKS + 1}"
    if ordinal < RACKS and (address := former_self(rack)):
        print(f"replacing the member at {address}")
        keep("replaces", address)
    keep("rack", rack)


if __name__ == "__main__":
    main()
