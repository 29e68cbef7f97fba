"""What the benchmarks share: the real data, timing, and planting a response in counts."""

import importlib
import os
import subprocess
import sys
import time
from collections.abc import Callable
from functools import cache
from pathlib import Path
from types import ModuleType

import h5py
import numpy as np
import pandas as pd
import scipy.sparse as sp
from anndata import AnnData

import cfs_sc as cfs

DATA = Path(os.environ.get("CFS_BENCHMARK_DATA", Path(__file__).parents[2] / "shared"))


@cache
def protocol(name: str) -> ModuleType:
    """Import a scoring protocol that comes with the data."""
    if not (DATA / f"{name}.py").exists():
        raise SystemExit(f"No {name}.py in {DATA}. Set CFS_BENCHMARK_DATA to the folder with the benchmark data.")
    sys.path.append(str(DATA))
    return importlib.import_module(name)


def scorecard() -> ModuleType:
    return protocol("scorecard")


def atlas(folder: Path, n_cells: int, compression: str | None = None) -> Path:
    """Return a file of resampled covid cells, and make it if it is not there."""
    path = folder / f"atlas_{n_cells}{f'_{compression}' if compression else ''}.h5ad"
    if path.exists():
        return path
    folder.mkdir(parents=True, exist_ok=True)
    if not compression:
        subprocess.run([sys.executable, DATA / "make_atlas.py", str(n_cells), path], check=True)
        return path
    with h5py.File(atlas(folder, n_cells)) as plain, h5py.File(path, "w") as packed:
        packed.attrs.update(plain.attrs)
        for name in plain.keys() - {"X"}:
            plain.copy(name, packed)
        # anndata's own compressed writer gives the same chunks, but needs the matrix in memory.
        packed.create_group("X").attrs.update(plain["X"].attrs)
        for name, array in plain["X"].items():
            copy = packed["X"].create_dataset(name, array.shape, array.dtype, compression=compression)
            for start in range(0, len(array), step := 1000 * copy.chunks[0]):
                copy[start : start + step] = array[start : start + step]
    return path


def visible(adata: AnnData) -> AnnData:
    """Keep the genes that the cohorts' protocol shows to a selector."""
    cohorts = protocol("cohorts")
    hidden = adata.var_names.str.upper().str.fullmatch(f"{cohorts.TECHNICAL}|{cohorts.HOUSEKEEPING}|HB[ABDG][12]?")
    adata = adata[:, ~hidden]
    return adata[:, ~adata.var_names.isin(cohorts.brightest(adata, cohorts.TOO_BRIGHT))].copy()


def seconds(call: Callable[[], object]) -> float:
    start = time.perf_counter()
    call()
    return time.perf_counter() - start


def side_by_side(calls: dict[str, Callable[[], object]], repeats: int = 5) -> pd.Series:
    """Return median seconds, taking turns after one warm-up call of each."""
    rounds = [{name: seconds(call) for name, call in calls.items()} for _ in range(repeats + 1)]
    return pd.DataFrame(rounds[1:]).median()


def chosen(adata: AnnData, **options: object) -> np.ndarray:
    """Select, and return the panel's mask."""
    cfs.tl.select_genes(adata, "background", **options)
    return adata.var["cfs_selected"].to_numpy()


def show(title: str, table: pd.DataFrame | pd.Series) -> None:
    print(f"\n{title}\n{table.round(3).to_string()}", flush=True)


def thin(adata: AnnData, cells: np.ndarray, rate: float, rng: np.random.Generator) -> None:
    entries = np.repeat(cells, np.diff(adata.X.indptr))
    adata.X.data[entries] = rng.binomial(adata.X.data[entries].astype(int), rate)
    adata.X.eliminate_zeros()


def pick_genes(adata: AnnData, count: int, rng: np.random.Generator, low: float = 0.3, high: float = 3) -> np.ndarray:
    """Draw genes with `low` to `high` counts per 10,000 that are not technical and have no planted role."""
    level = 1e4 * np.asarray(adata.X.sum(axis=0)).ravel() / adata.X.sum()
    free = ~adata.var_names.str.match("MT-|RP[LS]") & adata.var.filter(["programme", "marker_of"]).isna().all(axis=1)
    return rng.choice(np.flatnonzero((level > low) & (level < high) & free), count, replace=False)


def plant(
    adata: AnnData, cells: np.ndarray, genes: np.ndarray, rng: np.random.Generator, folds: tuple = (4, 20)
) -> None:
    """Raise the genes in the cells, each by its own fold change."""
    depth = np.asarray(adata.X.sum(axis=1)).ravel()
    rate = np.asarray(adata.X[:, genes].sum(axis=0)).ravel() / depth.sum()
    extra = rng.poisson(np.outer(depth * cells, rate * np.expm1(rng.uniform(*np.log(folds), len(genes)))))
    add_counts(adata, extra, genes)


def add_counts(adata: AnnData, extra: np.ndarray, genes: np.ndarray) -> None:
    rows, columns = extra.nonzero()
    adata.X = adata.X + sp.csr_matrix((extra[rows, columns], (rows, genes[columns])), adata.shape, np.float32)
