"""The result of logging in, by any method."""

import base64
import math
from typing import NamedTuple

from kubesched.cluster.auth._tls import Pem


class Login(NamedTuple):
    authorization: str = ""
    """The value of the Authorization header."""
    certificate: Pem = Pem()
    key: Pem = Pem()
    expires: float = math.inf
    """In seconds since the epoch."""


def bearer(token: str) -> str:
    return token and f"Bearer {token.strip()}"


def basic(username: str, password: str) -> str:
    return "Basic " + base64.b64encode(f"{username}:{password}".encode()).decode()
