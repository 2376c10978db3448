"""Who may read the protected routes. As with kube-scheduler, the API server decides."""

import re
from hashlib import sha256

import msgspec
from cachetools import TTLCache

from moorage.kube.transport import Transport
from moorage.model.errors import ApiError
from moorage.model.objects import Obj

_CACHED_VERDICTS = 1024
_CACHE_SECONDS = 10
_OWN_PATH = re.compile(r"/metrics|/configz|/debug/(queue|nodes|pods)(/\w[\w.-]*)*", re.ASCII)


class AccessReviews:
    def __init__(self, transport: Transport) -> None:
        self._transport = transport
        self._verdicts: TTLCache[tuple[bytes, str], int] = TTLCache(
            _CACHED_VERDICTS, _CACHE_SECONDS
        )

    async def status_for(self, authorization: str, path: str) -> int:
        """200, 401 or 403 for a GET with this Authorization header. Raises ApiError."""
        scheme, _, token = authorization.partition(" ")
        token = token.strip()
        if scheme.lower() != "bearer" or not (token and token.isascii() and token.isprintable()):
            return 401
        key = sha256(token.encode()).digest(), path
        if (verdict := self._verdicts.get(key)) is None:
            ask = self._try_there if self._transport.credentials.dry_run else self._review
            verdict = self._verdicts[key] = await ask(token, path)
        return verdict

    async def _review(self, token: str, path: str) -> int:
        identity = await self._ask("authentication", "TokenReview", {"token": token})
        if not identity.get("authenticated"):
            return 401
        user = identity["user"]
        spec = {
            "user": user.get("username"),
            **{field: user.get(field) for field in ("uid", "groups", "extra")},
            "nonResourceAttributes": {"verb": "get", "path": path},
        }
        permission = await self._ask("authorization", "SubjectAccessReview", spec)
        return 200 if permission.get("allowed") else 403

    async def _try_there(self, token: str, path: str) -> int:
        """A review is a POST. But RBAC's paths name no server, so the API server judges a GET of
        this path by the same rule, before it finds that it has no such route."""
        if not _OWN_PATH.fullmatch(path):
            return 403
        status = await self._transport.status_as(token, path)
        if status in (401, 403):
            return status
        if status not in (200, 404):
            raise ApiError(status, f"GET {path}: {status}")
        if await self._transport.status_as("", path) not in (401, 403):
            raise ApiError(status, "the server lets anyone in, as `kubectl proxy` does")
        return 200

    async def _ask(self, group: str, kind: str, spec: Obj) -> Obj:
        api_version = f"{group}.k8s.io/v1"
        body = {"apiVersion": api_version, "kind": kind, "spec": spec}
        reply = await self._transport.call("POST", f"/apis/{api_version}/{kind.lower()}s", body)
        status: Obj = msgspec.json.decode(reply).get("status") or {}
        return status
