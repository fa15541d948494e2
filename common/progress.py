"""Progress bars on standard error, and a log handler that keeps them intact."""

import logging
import sys
from collections.abc import Iterable
from typing import Any
from weakref import WeakSet

from common.log import is_stderr_open, logger

DISPLAY_DELAY_SECONDS = 1  # a shorter job shows no bar
TERMINAL_REFRESH_SECONDS = 0.1
FILE_REFRESH_SECONDS = 10  # each refresh stays in a log file
MAX_REFRESH_SECONDS = 60

progress_logger = logger.getChild("progress")
_progress_bars: WeakSet[Any] = WeakSet()


def create_progress_bar(items: Iterable[Any] | None, label: str, **options: Any) -> Any:
    """Return a tqdm bar, which is visible only if `progress_logger` is enabled for INFO."""
    from tqdm import tqdm

    is_visible = progress_logger.isEnabledFor(logging.INFO) and is_stderr_open()
    is_terminal = is_visible and sys.stderr.isatty()
    bar = tqdm(
        items,
        desc=label,
        disable=not is_visible,
        delay=DISPLAY_DELAY_SECONDS,
        mininterval=TERMINAL_REFRESH_SECONDS if is_terminal else FILE_REFRESH_SECONDS,
        maxinterval=MAX_REFRESH_SECONDS,
        **options,
    )
    if is_visible:
        _progress_bars.add(bar)
    return bar


class ProgressAwareHandler(logging.Handler):
    """Writes each record to standard error, above any open progress bar."""

    def emit(self, record: logging.LogRecord) -> None:
        from tqdm import tqdm

        if not is_stderr_open():
            return
        # `write` draws every open bar, and one that closes within its delay omits the newline.
        for bar in _progress_bars:
            bar.delay = 0
        try:
            tqdm.write(self.format(record), file=sys.stderr)
        except OSError:
            self.handleError(record)
