"""A fast import of torch, which only training needs."""

import gc
import sys
import warnings
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from importlib import import_module


@contextmanager
def preload_torch() -> Iterator[None]:
    """Import torch on another thread during the enclosed work, which leaves a core idle. It takes a fifth of a run."""
    # Imports that change the warning filters for a moment can leave them changed when threads interleave.
    with warnings.catch_warnings(), ThreadPoolExecutor(1) as pool:
        pool.submit(import_torch)
        yield


def import_torch() -> None:
    """Import torch with the garbage collector paused, which would scan its many new objects again and again."""
    if "torch" in sys.modules:
        return
    was_enabled = gc.isenabled()
    gc.disable()
    try:
        import_module("torch")
        if not gc.get_freeze_count():
            # This ages the new objects without the two scans that it would otherwise take.
            gc.freeze()
            gc.unfreeze()
    finally:
        if was_enabled:
            gc.enable()
