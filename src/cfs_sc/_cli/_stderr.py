"""What the command says on standard error: one line for each thing."""

import logging
import sys
from collections.abc import Iterator
from contextlib import contextmanager

from .._messages import logger


def say(text: str) -> None:
    """Print a line under the command's name."""
    print("cfs-sc:", *text.splitlines(), file=sys.stderr)


def show_warning(message: Warning | str, *_: object, **__: object) -> None:
    """Stand in for `warnings.showwarning`."""
    say(f"warning: {message}")


@contextmanager
def logging_at(level: int) -> Iterator[None]:
    """Say what the library logs at `level` and above."""
    handler, before = _Once(), logger.level
    logger.addHandler(handler)
    logger.setLevel(level)
    try:
        yield
    finally:
        logger.removeHandler(handler)
        logger.setLevel(before)


class _Once(logging.Handler):
    """Each step after the selection checks the same request, and would warn of the same things."""

    def __init__(self) -> None:
        super().__init__()
        self.said: set[str] = set()

    def emit(self, record: logging.LogRecord) -> None:
        if (message := record.getMessage()) not in self.said:
            self.said.add(message)
            (show_warning if record.levelno >= logging.WARNING else say)(message)
