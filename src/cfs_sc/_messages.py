"""What the package tells its user: log lines, progress bars and warnings."""

import logging
import sys
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from difflib import get_close_matches
from typing import Any

ALPHA = 0.05  # above this p-value, users are told that there is no contrast
BAR_DELAY = 2  # seconds

logger = logging.getLogger("cfs_sc")
_repeating = ContextVar("repeating", default=False)


class NoContrastWarning(UserWarning):
    """The target does not differ from its background by more than chance.

    The panel is still returned, and may be noise. Turn the warning into an error to stop a pipeline there.

    Examples
    --------
    >>> import warnings
    >>> import cfs_sc as cfs
    >>> adata = cfs.datasets.simulate(200, 200, 300, n_programmes=0)
    >>> with warnings.catch_warnings(action="error", category=cfs.NoContrastWarning):
    ...     try:
    ...         cfs.tl.select_genes(adata, "background")
    ...     except cfs.NoContrastWarning:
    ...         print("Check the groups.")
    Check the groups.
    """


def log_info(message: str) -> None:
    """Log what was decided, which is not shown by default."""
    if not _repeating.get():
        (_scanpy().logging if _scanpy() else logger).info(message)


def log_warning(message: str) -> None:
    """Log a warning, which is shown by default."""
    (_scanpy().logging if _scanpy() else logger).warning(message)


def notice(message: str) -> None:
    """Explain a wait. Like a progress bar, that does not belong in the log."""
    if not _errors_only():
        print(message, file=sys.stderr)


def _scanpy() -> Any:
    """Return scanpy if the user has imported it, and has not given our own logger a handler."""
    return None if logger.handlers else sys.modules.get("scanpy")


def _errors_only() -> bool:
    return _scanpy().settings.verbosity < 1 if _scanpy() else not logger.isEnabledFor(logging.WARNING)


@contextmanager
def without_info() -> Iterator[None]:
    """Log only warnings while the cells of a stored selection are read again: the selection said the rest."""
    token = _repeating.set(True)
    try:
        yield
    finally:
        _repeating.reset(token)


def progress[T](items: Iterable[T], description: str, total: int | None = None) -> Iterable[T]:
    """Show a bar in a terminal or a notebook once the work has lasted a while, unless only errors are wanted."""
    from tqdm import tqdm

    # A notebook redraws a line as a terminal does, but its stream does not say so. `None` means terminals only.
    in_notebook = type(sys.stderr).__module__.startswith("ipykernel.")
    disable = True if _errors_only() else False if in_notebook else None
    return tqdm(items, description, total, leave=False, delay=BAR_DELAY, mininterval=0.5, disable=disable)


def listing(values: Iterable[object], most: int = 20) -> str:
    """Quote values for a message, cutting a long list short."""
    quoted = [repr(value) for value in values]
    rest = f" and {len(quoted) - most} more" if len(quoted) > most else ""
    return ", ".join(quoted[:most]) + rest or "none"


def nearest(name: object, known: Sequence[object]) -> str:
    """Suggest the known names that are closest to a misspelt one."""
    by_lower = {str(value).lower(): value for value in known}
    matches = get_close_matches(str(name).lower(), by_lower)
    return f" Did you mean {listing(by_lower[match] for match in matches)}?" if matches else ""
