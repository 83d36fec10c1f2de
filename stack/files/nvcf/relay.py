"""One service calling another over a pool of kept-alive connections, which take turns."""

import itertools
import threading
from http.client import HTTPConnection, HTTPException

API = "api.nvcf.svc.cluster.local."
# So many that every API pod is all but sure to hold one.
POOL_SIZE = 24
TIMEOUT_SECONDS = 0.8


class Relay:
    def __init__(self, patient: bool) -> None:
        """A patient pool waits for ever on a peer that neither answers nor hangs up."""
        timeout = None if patient else TIMEOUT_SECONDS
        self._turns = itertools.cycle(
            [
                (threading.Lock(), HTTPConnection(API, 8080, timeout))
                for _ in range(POOL_SIZE)
            ]
        )

    def problems(self) -> dict[str, str]:
        """Tries twice, since a kept connection may lead to a pod that left."""
        lock, connection = next(self._turns)
        with lock:
            for _ in range(2):
                try:
                    connection.request("GET", "/healthz")
                    connection.getresponse().read()
                except (OSError, HTTPException) as error:
                    problem = str(error)
                    connection.close()
                else:
                    return {}
        return {"api": problem}
