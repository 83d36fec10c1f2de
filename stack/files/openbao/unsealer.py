"""The sidecar that unseals its pod's OpenBao whenever it finds it sealed."""

import signal
import sys
import time

import liveness
from clients import bao, load_keys

HOST = "127.0.0.1"


def unseal() -> str:
    """Returns the server's state."""
    status = bao(HOST, "sys/seal-status")
    if not status["sealed"]:
        return "unsealed"
    if status["initialized"] and (key := load_keys().get("unseal_key")):
        bao(HOST, "sys/unseal", {"key": key})
    return "sealed"


def main() -> None:
    signal.signal(signal.SIGTERM, lambda *_: sys.exit())
    liveness.serve()
    last = None
    while True:
        try:
            state = unseal()
        except OSError as error:
            state = f"waiting: {error}"
        if state != last:
            print(state)
            last = state
        time.sleep(1)


if __name__ == "__main__":
    main()
