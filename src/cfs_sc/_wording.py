"""How messages name an argument: as it is written in Python or, while the command runs, as its option."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar

ArgumentFormatter = Callable[..., str]


def _format_python_argument(name: str, *value: object) -> str:
    if name == "raw":
        return "adata.raw.to_adata()"
    return name if not value else f"{name}=" if value[0] is ... else f"{name}={value[0]!r}"


_formatter: ContextVar[ArgumentFormatter] = ContextVar("formatter", default=_format_python_argument)


def arg(name: str, *value: object) -> str:
    """Name an argument alone, with a value, or with ``...`` for a value that the user is to give."""
    return _formatter.get()(name, *value)


@contextmanager
def use_argument_formatter(formatter: ArgumentFormatter) -> Iterator[None]:
    """Format argument names with `formatter` in this context."""
    token = _formatter.set(formatter)
    try:
        yield
    finally:
        _formatter.reset(token)
