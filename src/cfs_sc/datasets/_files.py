"""Find a publisher's file in the cache, or download it there."""

import csv
import hashlib
import os
import tarfile
import warnings
import zlib
from collections.abc import Callable
from dataclasses import dataclass
from http.client import HTTPException
from pathlib import Path
from tempfile import TemporaryDirectory

from tqdm import TqdmWarning

from .._messages import log_info

Cache = str | os.PathLike[str] | None

# What clients and parsers raise on a dropped connection, a cut-off archive or a web page in place of the data.
FAULTS = (OSError, ValueError, LookupError, EOFError, HTTPException, csv.Error, tarfile.TarError, zlib.error)


def download(url: str, path: Path) -> None:
    """Save what is at `url`."""
    # In a notebook without ipywidgets, pooch's import warns about progress bars that are not used here.
    with warnings.catch_warnings(action="ignore", category=TqdmWarning):
        import pooch

    # The 10x server refuses urllib's user agent, so name one that does not depend on the client.
    pooch.HTTPDownloader(headers={"User-Agent": "cfs-sc"}, chunk_size=1 << 16)(url, str(path), None)


@dataclass(frozen=True)
class File:
    """One file of a study."""

    study: str  # the subfolder of the cache that downloads go to
    name: str
    url: str
    sha256: str | None = None
    download: Callable[[str, Path], None] = download
    by_hand: str = "download it yourself and put it at {path}"

    def load[T](self, read: Callable[[Path], T], cache: Cache) -> T:
        """Return what `read` makes of the file. `read` raises ValueError where the file is not the right one."""
        folder = _folder(cache)
        path = folder / self.study / self.name
        for found in filter(Path.is_file, (path, folder / self.name)):
            try:
                return self._checked(read, found)
            except FAULTS as error:
                raise ValueError(
                    f"Cannot use {found}: {_reason(error)}. Correct it, or move it away to download from {self.url}."
                ) from error
        log_info(f"Downloading {self.url} to {path}")
        try:
            path.parent.mkdir(parents=True, exist_ok=True)
            # A download gets its name in the cache only once it has been read in full.
            with TemporaryDirectory(dir=path.parent) as staging:
                self.download(self.url, staged := Path(staging, self.name))
                content = self._checked(read, staged)
                staged.replace(path)
        except FAULTS as error:
            raise OSError(
                f"Cannot download {self.url}: {_reason(error)}. Try again, choose another folder with cache=, or "
                f"{self.by_hand.format(path=path)}."
            ) from error
        return content

    def _checked[T](self, read: Callable[[Path], T], path: Path) -> T:
        if self.sha256 and (actual := hashlib.sha256(path.read_bytes()).hexdigest()) != self.sha256:
            raise ValueError(f"its SHA-256 is {actual}, not {self.sha256}")
        return read(path)


def expect(what: str, actual: int, expected: int) -> None:
    """Refuse a file of another size than the published one."""
    if actual != expected:
        raise ValueError(f"it has {actual:,} {what}, not {expected:,}")


def _folder(cache: Cache) -> Path:
    if cache is None:
        from scanpy import settings

        cache = settings.datasetdir
    return Path(cache).expanduser().absolute()


def _reason(error: Exception) -> str:
    return f"an entry is missing ({error})" if isinstance(error, KeyError) else str(error).strip().rstrip(".")
