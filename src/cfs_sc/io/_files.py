"""Write all of a file, or nothing."""

import os
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import BinaryIO
from uuid import uuid4

StrPath = str | os.PathLike[str]


def check_destination(path: StrPath, *, overwrite: bool) -> Path:
    """Refuse a path that may not be written, so that no work is spent on it. Return it with links followed."""
    destination = Path(path).expanduser().resolve()
    if destination.is_dir():
        raise IsADirectoryError(f"{path} is a folder. Name the file to write.")
    if destination.exists() and not destination.is_file():
        raise OSError(f"{path} is not a regular file, so it cannot be replaced.")
    if destination.exists() and not overwrite:
        raise FileExistsError(f"{path} exists. Pass overwrite=True to replace it.")
    return destination


def write_text(path: StrPath, text: str, *, overwrite: bool) -> None:
    """Write `text` as UTF-8."""
    with writing(path, overwrite=overwrite) as file:
        file.write(text.encode())


@contextmanager
def writing(path: StrPath, *, overwrite: bool) -> Iterator[BinaryIO]:
    """Open a file beside `path`, and rename it once it is complete."""
    destination = check_destination(path, overwrite=overwrite)
    destination.parent.mkdir(parents=True, exist_ok=True)
    # Not from `tempfile`, whose files only their owner can read.
    partial = destination.with_name(f".cfs-{uuid4().hex}.tmp")
    try:
        with partial.open("xb") as file:
            if destination.exists():
                shutil.copymode(destination, partial)
            yield file
            file.flush()
            os.fsync(file.fileno())
        partial.replace(destination)
    finally:
        partial.unlink(missing_ok=True)
