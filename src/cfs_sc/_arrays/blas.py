"""A limit on the threads of the BLAS library."""

from collections.abc import Iterator
from contextlib import contextmanager

from threadpoolctl import threadpool_limits


@contextmanager
def limit_blas_threads() -> Iterator[None]:
    """Keep BLAS to one thread. Idle ones spin after each small product: a first selection took 19 s instead of 16."""
    with threadpool_limits(1, user_api="blas"):
        yield
