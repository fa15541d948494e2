"""Displaying a result as its overlay in a notebook."""

import io
from collections.abc import Callable
from dataclasses import dataclass, field, fields, replace
from functools import partial
from typing import Any

from PIL import Image

from common.models.method import Method
from common.registration.result import RegisteredPair, RegistrationResult
from common.report.overlay import render_overlay
from common.types import Array


@dataclass(frozen=True, eq=False, repr=False)
class DisplayableResult(RegistrationResult):
    """A result that IPython displays as its overlay. It is pickled as a `RegistrationResult`."""

    _render_overlay: Callable[[], Array] = field(kw_only=True)

    def _repr_png_(self) -> bytes:
        buffer = io.BytesIO()
        Image.fromarray(self._render_overlay()).save(buffer, "PNG", compress_level=1)
        return buffer.getvalue()

    def __reduce__(self) -> tuple[Callable[[], RegistrationResult], tuple[()]]:
        return partial(RegistrationResult, **_get_fields(self)), ()


def make_displayable(pair: RegisteredPair, method: Method) -> RegisteredPair:
    """Return `pair` with a result that renders its overlay on demand."""
    # `replace` drops the images' cached maps, which the result would otherwise keep in memory.
    uncached_pair = RegisteredPair(replace(pair.fixed), replace(pair.moving), pair.result)
    render = partial(render_overlay, uncached_pair, method)
    return pair._replace(
        result=DisplayableResult(**_get_fields(pair.result), _render_overlay=render)
    )


def _get_fields(result: RegistrationResult) -> dict[str, Any]:
    return {item.name: getattr(result, item.name) for item in fields(RegistrationResult)}
