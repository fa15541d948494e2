"""A client for the `lean` signature of an exported model, over TF Serving's REST API."""

import base64
import json
from dataclasses import dataclass
from typing import Any

import numpy as np

from common.errors import InputError
from common.io.encoding import encode_image
from common.types import Array

TIMEOUT_SECONDS = 60
ZERO_POINT = 128  # the server reads a byte as (byte - 128) * scale
GRAY_LEVELS = 63  # on each side of zero: enough to match the local result, in less traffic
MAX_MESSAGE_LENGTH = 300  # characters of a server's error message


class ModelServerError(InputError):
    """TF Serving is unreachable, returned an error, or serves another model."""


@dataclass(frozen=True)
class TFServingModel:
    """A `model=` for `register` that runs the network on TF Serving, without TensorFlow here.

    Attributes:
        url: The model's REST address, such as `http://localhost:8501/v1/models/retina`.
        name: The package and preset that it must serve, such as `sdrn_default`.
    """

    url: str
    name: str

    def __post_init__(self) -> None:
        if not self.url.lower().startswith(("http://", "https://")):
            raise InputError(
                f"expected a URL such as http://localhost:8501/v1/models/retina, got {self.url!r}"
            )

    def __call__(self, inputs: dict[str, Array]) -> dict[str, Array]:
        scale = max(float(np.abs(image).max()) for image in inputs.values()) / GRAY_LEVELS or 1.0
        instance = {role: _encode_png(image[0, ..., 0] / scale) for role, image in inputs.items()}
        response = self._post(
            {"signature_name": "lean", "instances": [instance | {"scale": scale}]}
        )
        try:
            (prediction,) = json.loads(response)["predictions"]
            served_name, field = prediction["model"], np.array([prediction["field"]], np.float32)
        except (KeyError, TypeError, ValueError) as error:
            raise self._make_error("the response is not that of an exported model") from error
        if served_name != self.name:
            raise self._make_error(f"it serves {served_name}, not {self.name}")
        return {"field": field}

    def _post(self, body: dict[str, Any]) -> bytes:
        # Imported here, because they would slow down the start of every command.
        from http.client import HTTPException
        from urllib.error import HTTPError
        from urllib.request import ProxyHandler, Request, build_opener

        # No proxy is taken from the environment: the images go to this address alone.
        opener = build_opener(ProxyHandler({}))
        url, headers = f"{self.url.rstrip('/')}:predict", {"Content-Type": "application/json"}
        try:
            request = Request(url, json.dumps(body).encode(), headers)
            with opener.open(request, timeout=TIMEOUT_SECONDS) as response:
                return response.read()
        except HTTPError as error:
            try:
                message = json.load(error)["error"]
            except KeyError, OSError, TypeError, ValueError, HTTPException:
                message = error.reason  # Another server than TF Serving responded.
            raise self._make_error(f"the server returned {error.code}: {message}") from error
        except (OSError, ValueError, HTTPException) as error:
            reason = getattr(error, "reason", error)
            raise self._make_error(f"no response from the server: {reason}") from error

    def _make_error(self, message: str) -> ModelServerError:
        return ModelServerError(f"{self.url}: {' '.join(message.split())[:MAX_MESSAGE_LENGTH]}")


def _encode_png(levels: Array) -> dict[str, str]:
    """Return an 8-bit PNG file, in the REST API's encoding of bytes."""
    png = encode_image((np.rint(levels) + ZERO_POINT).astype(np.uint8), ".png")
    return {"b64": base64.b64encode(png).decode()}
