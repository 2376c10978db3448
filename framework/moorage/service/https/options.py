"""Where and with which certificate to serve."""

from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple


class TlsLimits(NamedTuple):
    """As in kube-scheduler's flags: `VersionTLS13`, and IANA's names with commas between."""

    min_version: str = ""
    cipher_suites: str = ""


NO_LIMITS = TlsLimits()


@dataclass(frozen=True)
class HttpsOptions:
    """Port 0 serves nothing. With no `address`: every address in a pod, and loopback elsewhere."""

    port: int
    address: str | None = None
    certificate: Path | None = None
    key: Path | None = None
    limits: TlsLimits = NO_LIMITS
