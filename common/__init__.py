"""Code shared by `sdrn` and `fundusnet`. Users import those two packages, not this one.

These conventions apply throughout:

- Images are `(height, width)` or `(height, width, channels)`, RGB.
- Points are `(n, 2)` as `x, y`. The centre of the top-left pixel is `0, 0`, so scaling an image
  by `s` takes `x` to `(x + 0.5) * s - 0.5`.
- A field is `(height, width, 2)` as `dx, dy` in pixels, and `moved(p) = moving(p + field(p))`.
- Arguments come in the order `fixed, moving`.
"""

from importlib import import_module
from typing import TYPE_CHECKING

__version__ = "0.2.0"

if not TYPE_CHECKING:  # A type checker that saw `__getattr__` would accept any misspelled name.

    def __getattr__(name: str) -> object:
        """Name the user's own `common` in the error, since they may have meant to import that."""
        conflict = import_module("common.import_guard").describe_import_conflict()
        suffix = f": {conflict}" if conflict else ""
        raise AttributeError(f"module 'common' has no attribute {name!r}{suffix}")
