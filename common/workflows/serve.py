"""`serve`: the whole pipeline behind HTTP."""

import os
from contextlib import suppress

from common.errors import InputError
from common.log import logger
from common.models.method import Method
from common.models.tf_serving import TFServingModel
from common.registration.registrar import Model, Registrar

SHUTDOWN_TIMEOUT_SECONDS = 30  # for the requests that are in progress


def serve(
    method: Method,
    *,
    host: str = "127.0.0.1",
    port: int = 8000,
    tf_serving: str | None = None,
    preset: str | None = None,
    model: Model = None,
    global_only: bool = False,
    preserve_disc: bool = True,
    workers: int | None = None,
) -> None:
    """Register pairs that are posted to `/register`, until the process is interrupted.

    If the environment variable `RETINA_API_TOKEN` is set, requests need it as a bearer token.

    Args:
        host: The address to listen on. Any address but loopback needs `RETINA_API_TOKEN`.
        port: The port to listen on. With 0, the system chooses one, which is logged.
        tf_serving: The URL of an exported model on TF Serving, which then runs the network.
        preset: `"default"` or `"paper"`. None selects the preset of `model`, or else `"default"`.
        model: A training run's directory, a `.keras` file, a `keras.Model`, or a function that is
            called like one. None selects the pretrained weights.
        global_only: Return the global alignment, without the network's refinement.
        preserve_disc: Move the optic disc as one piece, so that change inside it stays measurable.
            False lets the network's field deform it.
        workers: The number of worker processes. None starts one for each core, or one thread if
            `model` is an object.

    Returns:
        None.

    Raises:
        InputError: An option cannot be used, the address cannot be bound, or the `server` extra
            is not installed.
    """
    from loky import cpu_count

    from common.server.listener import TOKEN_VARIABLE, open_listener

    try:
        import python_multipart  # noqa: F401  FastAPI would report it missing in a traceback.
        import uvicorn

        from common.server.app import create_app
    except ImportError as error:
        raise InputError(
            f"serve needs {error.name}: install the project with its server extra"
        ) from error
    if workers is not None and workers < 1:
        raise InputError(f"expected --workers to be at least 1, got {workers}")
    in_process = callable(model)
    if tf_serving is not None:
        if model is not None or global_only:
            raise InputError("--tf-serving cannot be combined with --model or --global-only")
        model = TFServingModel(tf_serving, f"{method.package}_{preset or 'default'}")
    registrar = Registrar.create(
        method, preset=preset, model=model, global_only=global_only, preserve_disc=preserve_disc
    )
    token = os.environ.get(TOKEN_VARIABLE, "").strip() or None
    with open_listener(host, port, has_token=bool(token)) as listener:
        registrar.network  # noqa: B018  Convert or reject a run once, and not in each worker.
        worker_count = workers or (1 if in_process else cpu_count())
        app = create_app(registrar, worker_count=worker_count, token=token, in_process=in_process)
        # There is no access log, because a query string could hold a file name.
        config = uvicorn.Config(
            app,
            log_config=None,
            access_log=False,
            timeout_graceful_shutdown=SHUTDOWN_TIMEOUT_SECONDS,
        )
        address, bound_port = listener.getsockname()[:2]
        url = f"http://{f'[{address}]' if ':' in address else address}:{bound_port}"
        logger.info(f"Serving {method.package} ({registrar.preset.name}) on {url}")
        with suppress(KeyboardInterrupt):
            uvicorn.Server(config).run([listener])
