"""The checks that reject an upload before its body has been read."""

import asyncio
import hmac

from starlette.datastructures import Headers
from starlette.exceptions import HTTPException
from starlette.responses import JSONResponse
from starlette.types import ASGIApp, Message, Receive, Scope, Send

MAX_UPLOAD_BYTES = 256 * 2**20
UPLOAD_TIMEOUT_SECONDS = 30  # without any data: a stalled client must not keep its queue slot
RETRY_HEADERS = {"Retry-After": "1"}


class AdmissionMiddleware:
    """Applies the bearer token, the upload limit and the queue's capacity to POST requests."""

    def __init__(self, app: ASGIApp, token: str | None, capacity: int) -> None:
        self.app, self.token, self.capacity = app, token, capacity
        self.request_count = 0

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "http" or scope["method"] != "POST":
            return await self.app(scope, receive, send)
        try:
            self._validate_headers(Headers(scope=scope))
        except HTTPException as error:
            response = JSONResponse({"detail": error.detail}, error.status_code, error.headers)
            return await response(scope, receive, send)
        self.request_count += 1
        try:
            return await self.app(scope, _limit_upload(receive), send)
        finally:
            self.request_count -= 1

    def _validate_headers(self, headers: Headers) -> None:
        scheme, _, token = headers.get("authorization", "").partition(" ")
        if self.token and not (
            scheme.lower() == "bearer"
            and hmac.compare_digest(token.strip().encode("latin-1"), self.token.encode())
        ):
            raise HTTPException(
                401, "expected a valid bearer token", {"WWW-Authenticate": "Bearer"}
            )
        _validate_upload_size(int(headers.get("content-length", 0)))
        if self.request_count >= self.capacity:
            raise HTTPException(
                503, f"the queue of {self.capacity} requests is full", RETRY_HEADERS
            )


def _limit_upload(receive: Receive) -> Receive:
    """Count the body as it arrives, since a chunked upload declares no length."""
    byte_count = 0

    async def receive_limited() -> Message:
        nonlocal byte_count
        try:
            async with asyncio.timeout(UPLOAD_TIMEOUT_SECONDS):
                message = await receive()
        except TimeoutError:
            raise HTTPException(400, f"the upload stalled for {UPLOAD_TIMEOUT_SECONDS} s") from None
        byte_count += len(message.get("body", b""))
        _validate_upload_size(byte_count)
        return message

    return receive_limited


def _validate_upload_size(byte_count: int) -> None:
    if byte_count > MAX_UPLOAD_BYTES:
        raise HTTPException(413, f"the upload exceeds the limit of {MAX_UPLOAD_BYTES >> 20} MB")
