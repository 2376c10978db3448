"""Where and with which certificate to serve."""

from dataclasses import dataclass
from pathlib import Path


@dataclass(frozen=True)
class HttpsOptions:
    """Port 0 serves nothing. With no `address`: every address in a pod, and loopback elsewhere."""

    port: int
    address: str | None = None
    certificate: Path | None = None
    key: Path | None = None
