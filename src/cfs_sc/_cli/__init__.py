"""The `cfs-sc` command."""

import gc
import signal
import threading
import warnings
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from functools import partial
from importlib import import_module

from .._wording import use_argument_formatter
from ._parser import build_parser
from ._stderr import say, show_warning
from ._wording import describe, option


class _Terminated(KeyboardInterrupt):
    """A scheduler or `kill` has asked the command to stop."""


@contextmanager
def _unwinding_on_sigterm() -> Iterator[None]:
    """Clean up as after Ctrl-C. By default, Python would end on the spot."""

    def stop(*_: object) -> None:
        raise _Terminated

    if threading.current_thread() is not threading.main_thread():
        yield
        return
    before = signal.signal(signal.SIGTERM, stop)
    try:
        yield
    finally:
        signal.signal(signal.SIGTERM, before)


def run_as_program() -> int:
    """Run the command in a process of its own, which it may tune."""
    # Nearly all objects belong to the imported libraries. Scanning them as they load and again at exit takes a second.
    gc.set_threshold(200_000)
    status = main()
    gc.freeze()
    return status


def main(argv: Sequence[str] | None = None) -> int:
    """Run the command, and return its exit status."""
    args = build_parser().parse_args(argv)
    try:
        with warnings.catch_warnings(), _unwinding_on_sigterm(), use_argument_formatter(partial(option, args)):
            warnings.showwarning = show_warning
            warnings.simplefilter("default", UserWarning)
            # The commands import anndata and torch, which `--help` should not wait for.
            import_module(f"._{args.command}", __name__).run(args)
    except KeyboardInterrupt as stop:
        say("interrupted")
        return 128 + (signal.SIGTERM if isinstance(stop, _Terminated) else signal.SIGINT)
    except Exception as error:
        if args.traceback:
            raise
        say(f"error: {describe(error)}")
        return 1
    return 0
