"""Time and peak memory of every public function from 1,000 to 1,000,000 cells, in a warm process. Linux only."""

import argparse
import ctypes
import multiprocessing
import re
import subprocess
import tempfile
import warnings
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from pathlib import Path

import anndata as ad
import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import scanpy as sc
import scipy.sparse as sp

import cfs_sc as cfs
from cfs_sc._cli import main as command

from common import DATA, atlas, seconds, show

SIZES = (1_000, 10_000, 100_000, 500_000, 1_000_000)
LARGEST_IN_MEMORY = 500_000
Calls = dict[str, Callable[[], object]]


def disk_calls(path: Path, out: Path) -> Calls:
    def select(n_genes: int) -> None:
        cfs.tl.select_genes(ad.read_h5ad(path, backed="r"), "background", n_genes=n_genes)

    arguments = ["select", str(path), "--background-key", "background", "-o", str(out), "--overwrite", "-q"]
    calls = {f"open backed, select {n} genes": partial(select, n) for n in (20, 300, 1000)}
    return calls | {"cfs-sc select": partial(command, arguments)}


def memory_calls(path: Path, _: Path) -> Calls:
    adata = ad.read_h5ad(path)
    return {
        "in memory, select_genes": partial(cfs.tl.select_genes, adata, "background"),
        "in memory, ContrastiveSelector": partial(cfs.ContrastiveSelector().fit, adata.X, adata.obs["background"]),
    }


def dense_calls(mean: float, n_cells: int, _: Path) -> Calls:
    """Select from Poisson counts whose `mean` sets the share of zeros."""
    rng, counts = np.random.default_rng(0), np.empty((n_cells, 20_000), np.float32)
    rates = rng.gamma(4, mean / 4, counts.shape[1])
    for row in counts:
        row[:] = rng.poisson(rates)
    adata = ad.AnnData(counts, pd.DataFrame({"background": np.arange(n_cells) % 2 == 0}).rename(index=str))
    name = f"{counts.nbytes / 1e9:.2f} GB, {np.count_nonzero(counts) / counts.size:.0%} filled"
    return {name: partial(cfs.tl.select_genes, adata, "background")}


def follow_up_calls(path: Path, out: Path) -> Calls:
    adata = ad.read_h5ad(path, backed="r")
    cfs.tl.select_genes(adata, "background", sample_key="batch", cell_type_key="label")
    scores = []
    calls = {
        "tl.stability": partial(cfs.tl.stability, adata),
        "tl.evaluate": lambda: scores.append(cfs.tl.evaluate(adata, "label", sample_key=False)),
        "tl.evaluate, forecast": lambda: scores.append(cfs.tl.evaluate(adata)),
        "pl.forecast": lambda: cfs.pl.forecast(scores[1]),
        "pl.donors": partial(cfs.pl.donors, adata, cfs.get.panel(adata).index[0]),
        "io.read_genes": partial(cfs.io.read_genes, DATA / "data" / "panels" / "Xenium_hIO_v1_metadata.csv"),
        "pl.evaluation": lambda: cfs.pl.evaluation(scores[0]),
    }
    for namespace in (cfs.get, cfs.pl, cfs.io):
        for name in namespace.__all__:
            call = partial(getattr(namespace, name), adata)
            call = partial(call, out / name, overwrite=True) if namespace is cfs.io else call
            calls.setdefault(f"{namespace.__name__.removeprefix('cfs_sc.')}.{name}", call)
    return calls


def dask_calls(path: Path, _: Path) -> Calls:
    from distributed import Client

    def select() -> None:
        with Client(n_workers=2, threads_per_worker=1, dashboard_address=None):
            adata = ad.experimental.read_lazy(path)
            cfs.tl.select_genes(adata, "background")

    return {"start two Dask workers, select (client)": select}


def gigabytes(field: str) -> float:
    return int(re.search(rf"{field}:\s+(\d+)", Path("/proc/self/status").read_text())[1]) * 1024 / 1e9


def measure(make_calls: Callable[..., Calls], study: Path | int, warm_up: Path | int) -> list[dict[str, object]]:
    warnings.simplefilter("ignore")
    sc.settings.verbosity = 0
    rows = []
    with tempfile.TemporaryDirectory() as out:
        for call in make_calls(warm_up, Path(out)).values():
            call()
        for name, call in make_calls(study, Path(out)).items():
            plt.close("all")
            # Hand freed memory back and reset the kernel's high-water mark, so that each call shows its own peak.
            ctypes.CDLL("libc.so.6").malloc_trim(0)
            Path("/proc/self/clear_refs").write_text("5")
            before, taken = gigabytes("VmRSS"), seconds(call)
            peak = gigabytes("VmHWM")
            rows.append({"call": name, "seconds": taken, "peak GB": peak, "GB above the start": peak - before})
    return rows


def rare_state_slots(path: Path, seed: int) -> int:
    """Shuffle the groups, give 0.1% of the target 30 quiet genes at 3 counts, and count their slots of 20."""
    rng, adata = np.random.default_rng(seed), ad.read_h5ad(path)
    adata.obs["background"] = rng.permutation(adata.obs["background"].to_numpy())
    target = np.flatnonzero(~adata.obs["background"])
    # scipy needs one index type to add matrices, and the 32-bit one keeps this within memory.
    adata.X.indptr = adata.X.indptr.astype(np.int32)
    detection = adata.X[:: adata.n_obs // 10_000].astype(bool).mean(axis=0).A1
    quiet = (detection > 0.002) & (detection < 0.03) & ~adata.var_names.str.match("MT|RP[LS]")
    genes, cells = rng.choice(np.flatnonzero(quiet), 30, replace=False), rng.choice(target, len(target) // 1000, False)
    entries = (np.repeat(cells, len(genes)), np.tile(genes, len(cells)))
    adata.X = adata.X + sp.csr_matrix((rng.poisson(3, len(entries[0])), entries), adata.shape, np.float32)
    cfs.tl.select_genes(adata, "background")
    return int(adata.var["cfs_selected"].iloc[genes].sum())


def in_fresh_process(function: Callable[..., object], *arguments: object) -> object:
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as process:
        return process.submit(function, *arguments).result()


def main() -> None:
    parts = {"disk": disk_calls, "memory": memory_calls, "after": follow_up_calls}
    parts["dask"] = dask_calls
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path, help="where the generated files are kept (17 GB for all sizes)")
    parser.add_argument("--sizes", type=int, nargs="+", default=SIZES)
    parser.add_argument("--parts", nargs="+", default=[*parts, "rare", "dense"], choices=[*parts, "rare", "dense"])
    parser.add_argument("--gzip", dest="compression", action="store_const", const="gzip", help="use compressed files")
    args = parser.parse_args()
    if "dense" in args.parts:
        calls = [partial(dense_calls, mean) for mean in (0.1, 0.35, 1, 5)]
        rows = [row for each in calls for row in in_fresh_process(measure, each, 6000, 200)]
        show("Dense counts, 6,000 cells by 20,000 genes", pd.DataFrame(rows).set_index("call"))
    for n_cells in args.sizes:
        path, rows = atlas(args.folder, n_cells, args.compression), []
        for part in (part for part in parts if part in args.parts):
            if n_cells <= LARGEST_IN_MEMORY or part != "memory":
                # Read the file first, so that no contender finds it in the page cache thanks to another.
                subprocess.run(["cat", path], stdout=subprocess.DEVNULL, check=True)
                rows += in_fresh_process(measure, parts[part], path, atlas(args.folder, SIZES[0]))
        if rows:
            show(f"{n_cells:,} cells", pd.DataFrame(rows).set_index("call"))
        if "rare" in args.parts and 100_000 <= n_cells <= LARGEST_IN_MEMORY:
            show("Rare state, slots of 20", pd.Series([in_fresh_process(rare_state_slots, path, s) for s in (0, 1)]))


if __name__ == "__main__":
    main()
