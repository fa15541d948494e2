"""The logger of both packages.

The library installs no handler and sets no level, so Python prints only warnings by default. A host
application configures the logger `retina_registration`; the command line does so in
`common.cli.console`.
"""

import logging
import sys

logger = logging.getLogger("retina_registration")
# Without a handler Python prints to `sys.stderr`, and raises `ValueError` if that is closed.
logger.addFilter(lambda _: logger.hasHandlers() or is_stderr_open())


def is_stderr_open() -> bool:
    return sys.stderr is not None and not getattr(sys.stderr, "closed", False)
