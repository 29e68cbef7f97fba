"""Write all of the output files, or none."""

import shutil
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory, TemporaryFile


def check_output(folder: Path, names: Iterable[str], *, overwrite: bool) -> None:
    """Refuse, before any work, an output that could not or should not be written."""
    try:
        TemporaryFile(dir=_nearest_existing(folder)).close()
    except OSError as error:
        raise ValueError(f"--output {str(folder)!r} must be a folder that can be written: {error.strerror}.") from error
    for path in (folder / name for name in names):
        if path.is_dir():
            raise ValueError(f"{str(path)!r} is a folder. Move it, or choose another --output.")
        if path.exists() and not overwrite:
            raise ValueError(f"{str(path)!r} exists. Pass --overwrite to replace it, or choose another --output.")


@contextmanager
def staged(folder: Path) -> Iterator[Path]:
    """Yield a scratch folder, whose files move into `folder` once all are complete."""
    # On the same file system, so that each move is one step.
    with TemporaryDirectory(prefix=".cfs-sc-", dir=_nearest_existing(folder)) as scratch:
        yield Path(scratch)
        try:
            _move_all(Path(scratch), folder)
        except KeyboardInterrupt:
            # Some files are in place already, and finishing takes no time.
            _move_all(Path(scratch), folder)
            raise


def _move_all(scratch: Path, folder: Path) -> None:
    folder.mkdir(parents=True, exist_ok=True)
    for path in list(scratch.iterdir()):
        if (folder / path.name).exists():
            shutil.copymode(folder / path.name, path)
        path.replace(folder / path.name)


def _nearest_existing(folder: Path) -> Path:
    return next(path for path in (folder, *folder.absolute().parents) if path.exists())
