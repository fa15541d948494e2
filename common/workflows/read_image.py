"""`read_image`: a file's pixels, as every other function sees them."""

from common.io.source_image import SourceImage
from common.types import Array, PathLike


def read_image(path: PathLike) -> Array:
    """Read an image as displayed, which is the frame of every transform, field and point.

    Args:
        path: An image file in any supported format.

    Returns:
        Grey, RGB or multichannel pixels in the file's own dtype and range, with its EXIF or TIFF
        orientation applied.

    Raises:
        InputError: The file is unreadable, damaged, too large or not a single image.
    """
    return SourceImage(path, for_matching=False).pixels
