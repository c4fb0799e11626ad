"""Asking the API server who a caller is and what they may do, and remembering its answers briefly."""

import asyncio
import hashlib
import logging
from collections import OrderedDict
from typing import Any, Generic, TypeVar

import msgspec

from kubesched.cluster._permissions import is_denial
from kubesched.cluster._seam import Cluster, Request
from kubesched.framework._handle import ApiError
from kubesched.objects import Manifest, Object, Struct

logger = logging.getLogger(__name__)
MAX_REMEMBERED = 4096
MAX_IN_FLIGHT = 32


class UserInfo(Struct, frozen=True):
    username: str = ""
    uid: str = ""
    groups: tuple[str, ...] = ()
    extra: dict[str, tuple[str, ...]] = {}


class _TokenStatus(Struct, frozen=True):
    authenticated: bool = False
    user: UserInfo = UserInfo()


class TokenReview(Object, frozen=True):
    api_version = "authentication.k8s.io/v1"
    kind = "TokenReview"
    plural = "tokenreviews"
    namespaced = False

    status: _TokenStatus = _TokenStatus()

    @property
    def passed(self) -> bool:
        return self.status.authenticated


class _AccessStatus(Struct, frozen=True):
    allowed: bool = False


class SubjectAccessReview(Object, frozen=True):
    api_version = "authorization.k8s.io/v1"
    kind = "SubjectAccessReview"
    plural = "subjectaccessreviews"
    namespaced = False

    status: _AccessStatus = _AccessStatus()

    @property
    def passed(self) -> bool:
        return self.status.allowed


Review = TypeVar("Review", TokenReview, SubjectAccessReview)


class NoVerdictError(Exception):
    """The review could not be sent, or got no answer. The message is safe to show to any caller."""


class Reviewer(Generic[Review]):
    """Anyone who reaches the port can cause a review, so both memory and requests are bounded.

    Callers with the same question share one request. Failures are not remembered.
    """

    def __init__(
        self, kind: type[Review], cluster: Cluster, passed_ttl: float = 10, failed_ttl: float = 10
    ) -> None:
        self._kind: type[Review] = kind
        self._cluster = cluster
        self._ttl = {True: passed_ttl, False: failed_ttl}
        self._now = asyncio.get_running_loop().time
        # Both by digest, so that no token is kept.
        self._answers: OrderedDict[bytes, tuple[float, Review]] = OrderedDict()
        self._asking: dict[bytes, asyncio.Task[Review | None]] = {}
        self._trouble: int | None = None

    async def review(self, spec: Manifest) -> Review:
        key = hashlib.sha256(msgspec.json.encode(spec)).digest()
        if (known := self._answers.get(key)) and self._now() < known[0]:
            self._answers.move_to_end(key)
            return known[1]
        if key not in self._asking:
            if len(self._asking) >= MAX_IN_FLIGHT:
                raise NoVerdictError(f"too many {self._kind.kind}s are under way")
            self._asking[key] = asyncio.create_task(self._ask(key, spec), name=self._kind.kind)
        if answer := await asyncio.shield(self._asking[key]):
            return answer
        raise NoVerdictError(f"the {self._kind.kind} failed; the scheduler's log says why")

    async def close(self) -> None:
        tasks: list[asyncio.Task[Any]] = [*self._asking.values()]
        for task in tasks:
            task.cancel()
        await asyncio.gather(*tasks, return_exceptions=True)

    async def _ask(self, key: bytes, spec: Manifest) -> Review | None:
        kind = self._kind
        body = {"apiVersion": kind.api_version, "kind": kind.kind, "spec": spec}
        try:
            reply = kind.from_json(await self._cluster.send(Request("create", kind, body=body)))
        except ApiError as error:
            self._report(error)
            return None
        except ValueError:
            self._report(ApiError(0, "the answer is garbled"))
            return None
        finally:
            del self._asking[key]
        self._trouble = None
        answer = kind(reply.metadata, status=reply.status)  # Without its JSON, which repeats the token.
        self._answers[key] = self._now() + self._ttl[answer.passed], answer
        self._answers.move_to_end(key)
        if len(self._answers) > MAX_REMEMBERED:
            self._answers.popitem(last=False)
        return answer

    def _report(self, error: ApiError) -> None:
        if error.status != self._trouble and not is_denial(error):  # `Permissions` reports those.
            logger.warning("Refusing callers, because a %s cannot be made: %s", self._kind.kind, error)
        self._trouble = error.status
