"""What an image shows: its field of view, and the parts of that field that are not retina."""

from dataclasses import dataclass, replace

import numpy as np

from common.geometry.field_of_view import FieldOfView
from common.preprocessing.graphics import detect_graphics, inpaint_graphics
from common.preprocessing.occlusions import detect_occlusions
from common.preprocessing.resizing import resize_mask
from common.types import Array

MAX_MASK_PIXELS = 2**23  # of an exclusion mask: half of what a transform file's entry may hold


@dataclass(frozen=True, eq=False)
class ImageContent:
    """The masks are boolean rasters over the whole frame, at any resolution, or None if empty.

    Matching ignores the pixels of `occlusion_mask`. Those of `graphics_mask` are interpolated
    instead, because masking every scan line would leave too little of the retina between them.
    """

    field_count: int = 1
    occlusion_mask: Array | None = None
    graphics_mask: Array | None = None

    @property
    def exclusion_mask(self) -> Array | None:
        return _merge_masks(self.occlusion_mask, self.graphics_mask)

    def remove_graphics(self, pixels: Array) -> Array:
        """Return the whole frame's `(h, w, channels)` pixels with the graphics interpolated."""
        if self.graphics_mask is None:
            return pixels
        return inpaint_graphics(pixels, resize_mask(self.graphics_mask, pixels.shape[:2]))

    def get_rejection_reason(self, subject: str) -> str | None:
        """Return why the image, which `subject` names, cannot be registered, or None if it can."""
        if self.field_count == 1:
            return None
        count = "two" if self.field_count == 2 else self.field_count
        return (
            f"{subject} holds {count} fields of view, as a stereo pair or a contact sheet does; "
            "crop it to one field"
        )


def detect_content(pixels: Array, field_of_view: FieldOfView, field_count: int) -> ImageContent:
    """Detect graphics and occlusions in the whole frame's `pixels`, at any resolution."""
    field_of_view = field_of_view.resize((pixels.shape[0], pixels.shape[1]))
    graphics = detect_graphics(pixels, field_of_view.make_mask())
    content = ImageContent(field_count, graphics_mask=graphics)
    occlusions = detect_occlusions(content.remove_graphics(pixels), field_of_view)
    return replace(content, occlusion_mask=_merge_masks(field_of_view.exclusion_mask, occlusions))


def _merge_masks(*masks: Array | None) -> Array | None:
    """Return the union of the masks, at the highest of their resolutions."""
    present = [mask for mask in masks if mask is not None]
    if not present:
        return None
    finest = max(present, key=np.size)
    scale = min(1, np.sqrt(MAX_MASK_PIXELS / finest.size))
    height, width = (max(1, int(length * scale)) for length in finest.shape)
    return np.logical_or.reduce([resize_mask(mask, (height, width)) for mask in present])
