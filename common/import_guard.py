"""Detection of a user's own module `common`, which conflicts with this package.

`sdrn` and `fundusnet` load this file by its path, because importing it could run the user's module.
It must therefore import nothing from `common`.
"""

import sys
from importlib.machinery import PathFinder
from pathlib import Path

PACKAGE_DIRECTORY = Path(__file__).parent.resolve()


def describe_import_conflict() -> str | None:
    """Return a message if another `common` is imported, or precedes this one on `sys.path`."""
    imported_spec = getattr(sys.modules.get("common"), "__spec__", None)
    for spec in filter(None, (imported_spec, PathFinder.find_spec("common"))):
        path = Path(next(iter(spec.submodule_search_locations or ()), spec.origin or spec.name))
        if path.resolve() != PACKAGE_DIRECTORY:
            return (
                f"{path} conflicts with the package `common` of sdrn and fundusnet; "
                "rename it and restart Python"
            )
    return None


def make_import_error() -> ImportError | SystemExit | None:
    """Return the exception for a conflict. Under `python -m` it is one without a traceback."""
    if not (message := describe_import_conflict()):
        return None
    is_locating_main_module = sys.argv[:1] == ["-m"]
    return SystemExit(f"error: {message}") if is_locating_main_module else ImportError(message)
