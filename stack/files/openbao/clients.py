"""OpenBao's HTTP API, and the Secret that holds its keys."""

import base64
import json
import os
import ssl
from pathlib import Path
from typing import Any
from urllib.request import Request, urlopen

Json = dict[str, Any]

ACCOUNT = Path("/var/run/secrets/kubernetes.io/serviceaccount")
SECRET = "/api/v1/namespaces/vault-system/secrets/openbao-server-root-token"


def bao(
    host: str, path: str, body: Json | None = None, token: str = "", timeout: float = 10
) -> Json:
    """Reads a path, or writes it if there is a body."""
    data = None if body is None else json.dumps(body).encode()
    request = Request(f"http://{host}:8200/v1/{path}", data, {"X-Vault-Token": token})
    with urlopen(request, timeout=timeout) as response:
        answer: Json = json.loads(response.read() or "{}")
    return answer


def load_keys() -> dict[str, str]:
    """Asks the API server, because a mounted Secret can lag by a minute. Empty until OpenBao is initialized."""
    data = _secret("GET", None).get("data", {})
    return {name: base64.b64decode(value).decode() for name, value in data.items()}


def save_keys(keys: dict[str, str]) -> None:
    _secret("PATCH", json.dumps({"stringData": keys}).encode())


def _secret(method: str, data: bytes | None) -> Json:
    server = f"https://{os.environ['KUBERNETES_SERVICE_HOST']}:{os.environ['KUBERNETES_SERVICE_PORT']}"
    headers = {
        "Authorization": f"Bearer {(ACCOUNT / 'token').read_text()}",
        "Content-Type": "application/merge-patch+json",
    }
    trust = ssl.create_default_context(cafile=ACCOUNT / "ca.crt")
    # Python 3.13 asks for certificate extensions that some clusters' own authorities lack.
    trust.verify_flags &= ~ssl.VERIFY_X509_STRICT
    with urlopen(
        Request(server + SECRET, data, headers, method=method),
        timeout=10,
        context=trust,
    ) as response:
        secret: Json = json.load(response)
    return secret
