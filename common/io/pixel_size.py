"""An image's calibration: the size of one pixel on the retina."""

import math
from typing import NamedTuple

MM_PER_INCH = 25.4
# 120 dpi. No fundus image is this coarse, but screens and placeholders, such as 1 mm, are.
MAX_MM_PER_PX = 0.21
MIN_MM_PER_PX = 1e-5  # far below the wavelength of light, and within the range of PNG's field
# The defaults of screens, printers, cameras and film scanners, which don't describe the retina.
DEVICE_DPI = (
    *(144, 150, 168, 180, 192, 200, 216, 220, 240, 288, 300, 314, 330, 350, 360, 384, 400, 480),
    *(500, 600, 720, 800, 1200, 1440, 1600, 1800, 2400, 2700, 3200, 3600, 4000, 4800, 6400, 9600),
)
DPI_TOLERANCE = 0.3  # a writer may round 300 dpi to 118 px/cm


class PixelSize(NamedTuple):
    """The width `x` and the height `y` of a pixel, in mm."""

    x: float
    y: float

    @classmethod
    def from_mm(cls, x: float, y: float) -> PixelSize | None:
        """Return the size, or None if `x` or `y` is implausible for a retina."""
        is_plausible = all(MIN_MM_PER_PX <= length <= MAX_MM_PER_PX for length in (x, y))
        return cls(x, y) if is_plausible else None

    @classmethod
    def from_dpi(cls, x_dpi: float, y_dpi: float) -> PixelSize | None:
        """Convert a resolution tag, or return None if it is a device's default."""
        if min(x_dpi, y_dpi) <= 0 or any(abs(x_dpi - dpi) < DPI_TOLERANCE for dpi in DEVICE_DPI):
            return None
        return cls.from_mm(MM_PER_INCH / x_dpi, MM_PER_INCH / y_dpi)

    @property
    def mm_per_px(self) -> float:
        """The side of a square pixel of the same area, to 7 significant digits."""
        return float(f"{math.sqrt(self.x * self.y):.7g}")

    def to_dict(self) -> dict[str, float]:
        """Return the entries of `result.json`, which has each axis only if they differ."""
        axes = {"mm_per_px_x": self.x, "mm_per_px_y": self.y} if self.x != self.y else {}
        return {"mm_per_px": self.mm_per_px, **axes}
