"""How the pixel grid of a mask or an annotation relates to the image that it was drawn on."""

from typing import Literal, NamedTuple, get_args

from common.errors import InputError
from common.geometry.coordinates import compute_scale_factors, rescale_points
from common.geometry.field_of_view import FieldOfView
from common.io.orientation import Orientation
from common.types import Array, Shape

FrameName = Literal["displayed", "stored"]


class FrameSizeError(InputError):
    """An input's size fits its image in neither frame."""


class InputFrame(NamedTuple):
    """An input's own `shape`, and the `orientation` that turns it the way its image is shown."""

    shape: Shape
    orientation: Orientation

    @property
    def displayed_shape(self) -> Shape:
        return self.orientation.get_displayed_shape(self.shape)

    def to_image_points(self, points: Array, image_shape: Shape) -> Array:
        """Convert the input's `(n, 2)` points to those of the image, displayed at `image_shape`."""
        scale = compute_scale_factors(self.displayed_shape, image_shape)
        return rescale_points(self.orientation.orient_points(points, self.shape), scale)


def resolve_input_frame(
    name: str,
    shape: Shape | None,
    image: FieldOfView,
    *,
    frame: FrameName | None = None,
    rescale: bool = False,
) -> InputFrame:
    """Return the frame of the input `name`, whose `shape` is None if its format has no size.

    The input covers `image` as displayed, or as stored before its EXIF orientation. `frame` says
    which, and without it `shape` must fit only one of them. `rescale` accepts any resolution with
    the same aspect ratio. Anything else raises `InputError`.
    """
    if frame not in (None, *get_args(FrameName)):
        raise InputError(f"frame: expected 'displayed' or 'stored', got {frame!r}")
    if frame == "stored" and image.orientation is None:
        raise InputError(
            f"{name}: the transform doesn't record the image's orientation, which --frame stored "
            "needs; register the pair again, from files"
        )
    if rescale and shape is None:
        raise InputError(f"{name}: --rescale needs the input's size, and this format records none")
    orientations = {"displayed": Orientation(), "stored": Orientation.from_tag(image.orientation)}
    # Transposing is its own inverse, so this gives the image's shape in each frame.
    frames = [
        InputFrame(orientation.get_displayed_shape(image.shape), orientation)
        for frame_name, orientation in orientations.items()
        if frame in (None, frame_name)
    ]
    matches = {
        InputFrame(shape or candidate.shape, candidate.orientation)
        for candidate in frames
        if shape in (None, candidate.shape)
    }
    if shape and not matches:
        matches = {
            InputFrame(shape, candidate.orientation)
            for candidate in frames
            if _has_same_aspect_ratio(shape, candidate.shape)
        }
        if not (matches and rescale):
            height, width = frames[0].shape
            raise FrameSizeError(
                f"{name} is {shape[1]}x{shape[0]} px, but this transform moves images of "
                f"{width}x{height} px"
                + ("; for the same frame at another resolution, pass --rescale" if matches else "")
            )
    if len(matches) > 1:
        raise InputError(
            f"{name}: the image has EXIF orientation {image.orientation}, and no size shows which "
            "way up this input is; pass --frame displayed or --frame stored"
        )
    return matches.pop()


def _has_same_aspect_ratio(first: Shape, second: Shape) -> bool:
    """Allow for the rounding of the smaller shape to whole pixels."""
    return abs(first[0] * second[1] - first[1] * second[0]) <= max(*first, *second)
