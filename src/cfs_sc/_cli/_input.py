"""Open an h5ad file, a MuData file or a zarr store without loading its matrices."""

import errno
import warnings
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Any

import h5py
import numpy as np
import pandas as pd
import zarr
from anndata import AnnData
from anndata.io import read_elem, sparse_dataset

from .._data.blocks import check_chunks
from .._messages import listing, nearest
from ._by_rows import by_rows

RNA = ("rna", "gex", "gene expression", "gene_expression", "mrna")


@contextmanager
def open_input(path: Path, *, layer: str | None, raw: bool, modality: str | None = None) -> Iterator[AnnData]:
    """Yield the annotations in memory, and the one matrix that was asked for still on disk."""
    with ExitStack() as stack:
        file = _open(path, stack)
        if "mod" in file:
            modality = _modality(list(file["mod"]), modality)
        elif modality is not None:
            raise ValueError(f"--modality is for MuData files, and {str(path)!r} is not one.")
        root = file if modality is None else file["mod"][modality]
        if not ("obs" in root and "var" in root and hasattr(root["obs"], "keys")):
            raise ValueError(
                f"{str(path)!r} is not an AnnData file, or is from before anndata 0.7. "
                "Read it with scanpy, and save it with adata.write_h5ad()."
            )
        element = _matrix_path(root, layer, raw)
        with _reading(path), warnings.catch_warnings():
            warnings.filterwarnings("ignore", ".* names are not unique")
            matrix, obs = _matrix(root[element], stack), read_elem(root["obs"])
            adata = AnnData(
                matrix if layer is None else None,
                obs=obs if modality is None else _with_shared_columns(obs, file, modality),
                var=read_elem(root["raw/var" if raw else "var"]),
                layers=None if layer is None else {layer: matrix},
                uns={"log1p": read_elem(root["uns/log1p"])} if "uns/log1p" in root and not raw else None,
            )
        yield adata


def _modality(names: list[str], wanted: str | None) -> str:
    found = [name for name in names if (name == wanted if wanted else name.lower() in RNA or len(names) == 1)]
    if len(found) != 1:
        raise ValueError(f"Name the MuData file's RNA with --modality. It has {listing(names)}.")
    return found[0]


def _with_shared_columns(obs: pd.DataFrame, file: Any, modality: str) -> pd.DataFrame:
    """Add the columns that a MuData file keeps for all of its modalities, whose cells can differ."""
    shared: Any = read_elem(file["obs"])
    if f"obsmap/{modality}" in file:
        # Each shared cell's position in the modality, from 1, or 0 if it is not there.
        shared = shared.set_axis(np.ravel(file[f"obsmap/{modality}"][:]).astype(int) - 1)
        shared = shared[shared.index >= 0].reindex(range(len(obs))).set_axis(obs.index)
    return pd.concat([obs, shared.drop(columns=obs.columns, errors="ignore").reindex(obs.index)], axis=1)


def _open(path: Path, stack: ExitStack) -> Any:
    if path.is_dir():
        with _reading(path):
            return zarr.open_group(path, mode="r")
    # Python words a missing or forbidden file better than HDF5 does.
    path.open("rb").close()
    if not h5py.is_hdf5(path):
        raise ValueError(
            f"{str(path)!r} is not an h5ad file or a zarr folder, nor a MuData file. Convert it with anndata first."
        )
    with _reading(path):
        return stack.enter_context(h5py.File(path, "r"))


@contextmanager
def _reading(path: Path) -> Iterator[None]:
    try:
        yield
    except MemoryError:
        raise
    except Exception as error:
        if getattr(error, "errno", None) == errno.ENOSPC:
            raise OSError("The temporary folder is full. Set TMPDIR to one with room for the matrix twice.") from error
        # A damaged file surfaces as almost any kind of exception.
        raise ValueError(
            f"{str(path)!r} cannot be read: it is cut off, damaged, still being written or not AnnData ({error})."
        ) from error


def _matrix_path(root: Any, layer: str | None, raw: bool) -> str:
    layers = list(root["layers"]) if "layers" in root else []
    if layer is not None:
        if layer not in layers:
            raise ValueError(f"The file has no layer {layer!r}.{nearest(layer, layers)} Layers: {listing(layers)}.")
        return f"layers/{layer}"
    element = "raw/X" if raw else "X"
    if element not in root:
        raise ValueError(f"The file has no {element}. Name the counts with --layer. Layers: {listing(layers)}.")
    return element


def _matrix(element: Any, stack: ExitStack) -> Any:
    if isinstance(element, h5py.Dataset | zarr.Array):
        return element
    if (matrix := sparse_dataset(element)).format == "csr":
        return matrix
    check_chunks(matrix)
    return by_rows(matrix, stack)
