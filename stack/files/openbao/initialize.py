"""The set-up job: initializes OpenBao once, mounts its KV store, and waits for the given number of voters."""

import sys
import time
from collections.abc import Callable
from typing import TypeVar

from clients import bao, load_keys, save_keys

FOUNDER = "openbao-server-0.openbao-server-members.vault-system.svc.cluster.local."
SERVICE = "openbao-server.vault-system.svc.cluster.local."
MOUNT = "services/all/kv"

T = TypeVar("T")


def persist(goal: str, attempt: Callable[[], T]) -> T:
    last = None
    while True:
        try:
            return attempt()
        except OSError as error:
            if str(error) != last:
                print(f"{goal}: waiting: {error}")
                last = str(error)
            time.sleep(0.5)


def initialize() -> dict[str, str]:
    if persist("founder", lambda: bao(FOUNDER, "sys/init"))["initialized"]:
        sys.exit(
            "OpenBao is initialized, but its keys are not in the Secret; uninstall the release"
        )
    made = bao(
        FOUNDER, "sys/init", {"secret_shares": 1, "secret_threshold": 1}, timeout=120
    )
    keys = {"root_token": made["root_token"], "unseal_key": made["keys_base64"][0]}
    persist("saving the keys", lambda: save_keys(keys))
    return keys


def mount(token: str) -> None:
    if f"{MOUNT}/" not in bao(SERVICE, "sys/mounts", token=token)["data"]:
        bao(
            SERVICE,
            f"sys/mounts/{MOUNT}",
            {"type": "kv", "options": {"version": "2"}},
            token,
        )
    # A new mount refuses requests for a moment.
    bao(SERVICE, f"{MOUNT}/config", token=token)


def count_voters(token: str) -> int:
    servers = bao(SERVICE, "sys/storage/raft/configuration", token=token)["data"][
        "config"
    ]["servers"]
    return sum(server["voter"] for server in servers)


def main() -> None:
    members = int(sys.argv[1])
    token = (persist("reading the keys", load_keys) or initialize())["root_token"]
    persist("mounting", lambda: mount(token))
    print(f"waiting for {members} voters")
    while persist("counting voters", lambda: count_voters(token)) < members:
        time.sleep(0.5)
    print("done")


if __name__ == "__main__":
    main()
