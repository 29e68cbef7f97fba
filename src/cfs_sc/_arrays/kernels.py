"""Loops that numba compiles once, and keeps on disk."""

import time
from collections.abc import Callable
from typing import Any

import numba
from numba.core import event

from .._messages import notice

NOTICE_DELAY = 1  # seconds


class _CompilationListener(event.Listener):
    """Prints one notice once compilation has taken `NOTICE_DELAY` seconds."""

    def __init__(self) -> None:
        self.advice = "It happens once after installing."
        self.elapsed, self.start_time = 0.0, 0.0

    def on_start(self, compilation: event.Event) -> None:
        if _is_package_kernel(compilation):
            self.start_time = time.monotonic()

    def on_end(self, compilation: event.Event) -> None:
        if _is_package_kernel(compilation) and self.elapsed < NOTICE_DELAY:
            self.elapsed += time.monotonic() - self.start_time
            if self.elapsed >= NOTICE_DELAY:
                notice(f"cfs-sc is compiling its loops for this computer, which takes some seconds. {self.advice}")


def _is_package_kernel(compilation: event.Event) -> bool:
    return str(compilation.data["dispatcher"].py_func.__module__).startswith("cfs_sc.")


compilation_listener = _CompilationListener()
event.register("numba:compile", compilation_listener)


def kernel(function: Callable[..., Any]) -> Any:
    """Compile a loop on its first use, to run without the GIL."""
    compiled = numba.njit(nogil=True, error_model="numpy")(function)
    try:
        compiled.enable_caching()
    except RuntimeError:
        compilation_listener.advice = (
            "To keep them for next time, set NUMBA_CACHE_DIR to a directory that you can write to."
        )
    return compiled
