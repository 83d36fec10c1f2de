"""Measures an agent's CPU time while it probes each kind's real server on loopback.

Prints a Markdown table, and fails if a probe fails or a driver takes over 5% of a core.
"""

import shlex
import sys
from pathlib import Path
from typing import Any

from agents import free_port, measure, server

RATE = 50
SECONDS = 10
LIMIT = 5.0
MANAGEMENT = free_port()
ORDERS = Path(__file__).resolve().parent.parent / "examples/orders/chart"

POSTGRES = (
    "--user=101 --entrypoint=sh --env=PATH=/usr/lib/postgresql/17/bin:/usr/bin:/bin "
    "ghcr.io/zalando/spilo-17:4.0-p2 -ec "
    "'initdb -N -D /tmp/d -U postgres; exec postgres -D /tmp/d -h 127.0.0.1 -k /tmp -p $0' {port}"
)
VALKEY = "--entrypoint=valkey-server valkey/valkey:8.1 --bind 127.0.0.1 --port {port}"
ETCD = (
    "quay.io/coreos/etcd:v3.5.16 etcd --data-dir /data --listen-peer-urls http://127.0.0.1:0 "
    "--listen-client-urls http://127.0.0.1:{port} --advertise-client-urls http://127.0.0.1:{port}"
)
APPLICATION = (
    f"--volume={shlex.quote(str(ORDERS))}:/program:ro --env=FOLDER=/tmp --env=TOKEN=none "
    "--env=HOST=127.0.0.1 --env=PORT={port} python:3.13-slim python3 /program/orders.py"
)
CASSANDRA = (
    "--env=CASSANDRA_LISTEN_ADDRESS=127.0.0.1 --env=CASSANDRA_RPC_ADDRESS=127.0.0.1 "
    "--env=MAX_HEAP_SIZE=512M --env=HEAP_NEWSIZE=128M "
    "--env=JVM_EXTRA_OPTS=-Dcassandra.native_transport_port={port} cassandra:5.0.9"
)
NATS = "nats:2.15.3-alpine nats-server --jetstream --addr 127.0.0.1 --port {port}"
OPENBAO = (
    "quay.io/openbao/openbao:2.5.5 server -dev -dev-no-store-token -dev-root-token-id=none "
    "-dev-listen-address=127.0.0.1:{port}"
)
RABBITMQ = (
    "--env=RABBITMQ_NODE_IP_ADDRESS=127.0.0.1 --env=RABBITMQ_NODE_PORT={port} "
    "--env=RABBITMQ_DIST_PORT={other} --env=RABBITMQ_NODENAME=rabbit@localhost "
    "--env=ERL_MAX_PORTS=4096 '--env=RABBITMQ_SERVER_START_ARGS=-rabbitmq_management tcp_config "
    f'[{{ip,"127.0.0.1"}},{{port,{MANAGEMENT}}}]\' rabbitmq:4.0.5-management rabbitmq-server'
)
JAVA = 'java -Xmx256m -cp "/opt/kafka/libs/*"'
KAFKA = (
    'apache/kafka:4.4.0 sh -ec \'printf "%s\\n" node.id=0 process.roles=broker,controller '
    "controller.listener.names=C controller.quorum.voters=0@127.0.0.1:{other} "
    "listeners=PLAINTEXT://127.0.0.1:{port},C://127.0.0.1:{other} >/tmp/p; "
    f"{JAVA} kafka.tools.StorageTool format -c /tmp/p -t em9uZWZhbGwtZXhhbXBsZQ; "
    f"exec {JAVA} kafka.Kafka /tmp/p'"
)
MARIADB = (
    "--user=999 mariadb:11.8 sh -ec 'mariadb-install-db --no-defaults --datadir=/tmp/d; "
    "exec mariadbd --no-defaults --datadir=/tmp/d --skip-grant-tables "
    "--bind-address=127.0.0.1 --port={port}'"
)
MONGODB = "mongo:8.3.7 mongod --replSet rs --port {port}"

# What each of these servers needs before it can be probed.
SEEDS = {
    CASSANDRA: 'cqlsh 127.0.0.1 {port} -e "CREATE KEYSPACE orders WITH replication = '
    "{'class': 'NetworkTopologyStrategy', 'replication_factor': 1}\"",
    NATS: 'sh -c \'(printf "CONNECT {}\\r\\nPUB \\$JS.API.STREAM.CREATE.orders r 17\\r\\n%s\\r\\n" '
    '"$0"; sleep 1) | timeout 2 nc 127.0.0.1 {port} | grep OK\' \'{"name":"orders"}\'',
    RABBITMQ: "sh -c 'echo \"$0\" >/tmp/q.json; rabbitmqctl import_definitions /tmp/q.json; sleep 3' "
    '\'{"queues": [{"name": "orders", "vhost": "/", "durable": true, "auto_delete": false, '
    '"arguments": {"x-queue-type": "quorum"}}]}\'',
    KAFKA: f"{JAVA} org.apache.kafka.tools.TopicCommand --create --topic orders "
    "--bootstrap-server 127.0.0.1:{port}",
    MONGODB: 'mongosh --nodb --eval \'new Mongo("127.0.0.1:{port}").adminCommand({replSetInitiate: '
    '{_id: "rs", members: [{_id: 0, host: "127.0.0.1:{port}"}]}}); sleep(2000)\'',
}

HTTP = {"method": "GET", "headers": {"x-token": {"Plain": "none"}}, "status": []}
METHODS = {"write": "PUT", "read": "GET", "delete": "DELETE"}
ROUTES = {name: {"method": method, "path": "/orders/{key}"} for name, method in METHODS.items()}
PLAIN = HTTP | {"path": "/healthz", "keep_alive": False}
WRITE = {"write": None}
PAUSE = {"secs": 5, "nanos": 0}
LIKE = {"like": "orders", "login": {}}
KEEPALIVE = {"keepalive_interval": PAUSE, "keepalive_timeout": PAUSE}
QUEUE = LIKE | {"vhost": "/", "heartbeat": PAUSE, "management_port": MANAGEMENT}
DOCUMENTS = {"database": "d", "login": {}, "auth_source": "admin", "read_preference": "primary"}

# The row's name, the server, the kind, its settings as an agent takes them, and the work.
ROWS: list[tuple[str, str, str, dict[str, Any], object]] = [
    ("`http` requests, the baseline", APPLICATION, "http", PLAIN, "request"),
    ("`http` writes", APPLICATION, "http", PLAIN | {"routes": ROUTES}, WRITE),
    ("`postgres` writes", POSTGRES, "postgres", {"username": {"Plain": "postgres"}}, WRITE),
    (
        "`redis` writes",
        VALKEY,
        "redis",
        {"login": {}, "sentinel_login": {}, "database": 0, "wait": 0},
        WRITE,
    ),
    ("`etcd` writes", ETCD, "etcd", {"login": {}}, WRITE),
    ("`cassandra` writes", CASSANDRA, "cassandra", LIKE | KEEPALIVE, {"write": "LOCAL_QUORUM"}),
    ("`nats` writes", NATS, "nats", LIKE | {"ping_interval": PAUSE}, WRITE),
    ("`openbao` writes", OPENBAO, "openbao", {"token": {"Env": "TOKEN"}}, WRITE),
    ("`rabbitmq` writes", RABBITMQ, "rabbitmq", QUEUE, WRITE),
    ("`kafka` writes", KAFKA, "kafka", LIKE | {"acks": "all", "mechanism": "PLAIN"}, WRITE),
    ("`mysql` writes", MARIADB, "mysql", {"username": {"Plain": "root"}}, WRITE),
    ("`mongodb` writes", MONGODB, "mongodb", DOCUMENTS, WRITE),
    ("`grpc` requests", ETCD, "grpc", {"name": "", "headers": {}}, "request"),
    ("`tcp` requests", ETCD, "tcp", {}, "request"),
]


def main(program: str) -> None:
    print("| Driver | CPU |\n| --- | ---: |")
    shares = []
    for name, arguments, kind, settings, work in ROWS:
        with server(arguments, SEEDS.get(arguments, "true")) as port:
            endpoint = {"endpoint": {"host": "127.0.0.1", "port": port}}
            shares.append(100 * measure(program, kind, settings | endpoint, work, RATE, SECONDS))
        print(f"| {name} | {shares[-1]:.1f}% |", flush=True)
    if max(shares) > LIMIT:
        sys.exit(f"a driver takes over {LIMIT:.0f}% of a core")


if __name__ == "__main__":
    main(sys.argv[1])
