"""TensorBoard's event files, written without TensorFlow so that any backend has them."""

import time
from collections.abc import Mapping
from pathlib import Path

import cv2
import numpy as np

from common.io.encoding import encode_image
from common.report.overlay import compose_green_magenta
from common.types import Array

EXAMPLE_COUNT = 4  # The number of pairs in each logged image.


def write_summary(
    log_directory: Path, step: int, metrics: Mapping[str, float], batch: Mapping[str, Array]
) -> None:
    """Append `metrics` and the overlays and fields of a validation `batch` to the event file."""
    from tensorboard.compat.proto.event_pb2 import Event
    from tensorboard.compat.proto.summary_pb2 import Summary
    from tensorboard.summary.writer.record_writer import RecordWriter

    fixed, moving, moved, field = (
        np.hstack(list(batch[name][:EXAMPLE_COUNT])).squeeze()
        for name in ("fixed", "moving", "moved", "field")
    )
    images = {
        "overlay/before": compose_green_magenta(fixed, moving),
        "overlay/after": compose_green_magenta(fixed, moved),
        "field": _colorize_field(field),
    }
    summary = Summary()
    for tag, value in metrics.items():
        summary.value.add(tag=tag, simple_value=value)
    for tag, image in images.items():
        height, width = image.shape[:2]
        png = encode_image(image, ".png")
        image_summary = Summary.Image(height=height, width=width, encoded_image_string=png)
        summary.value.add(tag=tag, image=image_summary)
    log_directory.mkdir(exist_ok=True)
    with (log_directory / "events.out.tfevents.training").open("ab") as file:
        event = Event(wall_time=time.time(), step=step, summary=summary)
        RecordWriter(file).write(event.SerializeToString())


def _colorize_field(field: Array) -> Array:
    """Return a uint8 RGB image with the direction as hue and the magnitude as brightness."""
    magnitude, angle = cv2.cartToPolar(*cv2.split(field), angleInDegrees=True)
    hsv = cv2.merge([angle, np.ones_like(angle), magnitude / max(float(magnitude.max()), 1e-6)])
    return cv2.convertScaleAbs(cv2.cvtColor(hsv, cv2.COLOR_HSV2RGB), alpha=255)
