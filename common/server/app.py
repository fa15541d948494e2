"""The HTTP endpoints."""

import asyncio
import shutil
import tempfile
from collections.abc import AsyncIterator, Callable
from concurrent.futures import Executor
from contextlib import asynccontextmanager
from functools import partial
from pathlib import Path
from typing import Annotated, Any

from fastapi import Depends, FastAPI, File, HTTPException, Request, Response, UploadFile
from fastapi.exceptions import RequestValidationError
from fastapi.responses import JSONResponse
from fastapi.security import HTTPBearer

from common import __version__
from common.errors import InputError
from common.jobs.executors import WorkerCrashError, open_executor, submit_task
from common.log import logger
from common.models.tf_serving import ModelServerError
from common.registration.registrar import Registrar
from common.server.admission import MAX_UPLOAD_BYTES, RETRY_HEADERS, AdmissionMiddleware
from common.server.task import Reply, UploadError, load_network, register_uploads

QUEUE_LENGTH = 16  # requests that may be uploading or waiting, beside those that are running
RESPONSES: dict[int | str, dict[str, Any]] = {
    200: {
        "description": "A zip archive of the files that `register` writes.",
        "content": {"application/zip": {}},
    },
    400: {"description": "An image is missing, surplus or unusable. `detail` gives the cause."},
    401: {"description": "The server has a bearer token, and the request lacks it."},
    413: {"description": f"The upload exceeds {MAX_UPLOAD_BYTES >> 20} MB."},
    422: {
        "description": "The pair is refused. The body is `result.json`, with the `reason`.",
        "content": {"application/json": {}},
    },
    503: {"description": "The queue is full, or a worker or TF Serving failed. Try again."},
}


def create_app(
    registrar: Registrar, *, worker_count: int, token: str | None, in_process: bool = False
) -> FastAPI:
    """Return the ASGI application. It owns `worker_count` workers while it runs."""
    idle_workers = asyncio.Semaphore(worker_count)

    @asynccontextmanager
    async def run_workers(app: FastAPI) -> AsyncIterator[None]:
        with open_executor(worker_count, None, in_process=in_process) as executor:
            app.state.executor = executor
            warm_up = partial(load_network, registrar)
            await asyncio.gather(*(_run_task(executor, warm_up) for _ in range(worker_count)))
            yield

    # The interactive documentation pages are off, because they load scripts from the internet.
    app = FastAPI(
        title=registrar.method.package,
        summary=registrar.method.summary,
        version=__version__,
        docs_url=None,
        redoc_url=None,
        lifespan=run_workers,
    )
    app.add_middleware(AdmissionMiddleware, token=token, capacity=worker_count + QUEUE_LENGTH)

    @app.exception_handler(RequestValidationError)
    async def reject_invalid_form(request: Request, error: RequestValidationError) -> Response:
        """Replace FastAPI's status 422, which here means a refusal."""
        names = " and ".join(str(problem["loc"][-1]) for problem in error.errors())
        return JSONResponse({"detail": f"expected a multipart file upload named {names}"}, 400)

    @app.get("/health", operation_id="get_health")
    async def get_health() -> dict[str, str]:
        """Report that the server is running, and which model it serves."""
        package, preset = registrar.method.package, registrar.preset.name
        return {"status": "ok", "package": package, "preset": preset, "version": __version__}

    @app.post(
        "/register",
        operation_id="register",
        response_class=Response,
        responses=RESPONSES,
        # This only describes the token in OpenAPI. The middleware checks it.
        dependencies=[Depends(HTTPBearer(auto_error=False))] if token else [],
    )
    async def register(
        request: Request,
        fixed: Annotated[UploadFile, File(description="The image whose frame the result is in.")],
        moving: Annotated[UploadFile, File(description="The image to align to `fixed`.")],
    ) -> Response:
        """Align `moving` to `fixed`, or refuse the pair."""
        # FastAPI would take the last of repeated parts, and ignore a file such as `landmarks`.
        parts = (await request.form()).multi_items()
        if (file_count := sum(not isinstance(value, str) for _, value in parts)) != 2:
            raise HTTPException(400, f"expected only the files fixed and moving, got {file_count}")
        async with idle_workers:
            if await request.is_disconnected():
                raise HTTPException(400, "the client disconnected")
            uploads = {"fixed": fixed, "moving": moving}
            reply = await _process_uploads(app.state.executor, registrar, uploads)
        return Response(reply.content, reply.status_code, media_type=reply.media_type)

    return app


async def _process_uploads(
    executor: Executor, registrar: Registrar, uploads: dict[str, UploadFile]
) -> Reply:
    try:
        # This process owns the directory, so it is removed even if the worker crashes.
        with tempfile.TemporaryDirectory() as directory:
            for role, upload in uploads.items():
                with Path(directory, role).open("wb") as file:
                    await asyncio.to_thread(shutil.copyfileobj, upload.file, file)
            return await _run_task(executor, partial(register_uploads, registrar, Path(directory)))
    except UploadError as error:
        raise HTTPException(400, str(error)) from None
    except WorkerCrashError as error:
        logger.warning("A worker crashed, and will be replaced")
        raise HTTPException(503, str(error), RETRY_HEADERS) from None
    except (InputError, MemoryError, OSError) as error:
        # The message may hold the server's own paths and addresses, so only the log gets it.
        logger.warning(f"A request failed: {error}")
        cause = "TF Serving" if isinstance(error, ModelServerError) else "the server"
        raise HTTPException(503, f"{cause} failed; see the server's log", RETRY_HEADERS) from None


async def _run_task[T](executor: Executor, task: Callable[[], T]) -> T:
    return await asyncio.wrap_future(submit_task(executor, task))
