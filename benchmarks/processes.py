"""Whole processes, from starting Python to its exit, beside scanpy's. These are the headline times. Linux only."""

import argparse
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import pandas as pd

from common import DATA, atlas, show

SCANPY = """
import sys, scanpy as sc
adata = sc.io.read_h5ad(sys.argv[1])
sc.pp.normalize_total(adata, target_sum=1e4)
sc.pp.log1p(adata)
"""
VARIABLE = SCANPY + "sc.pp.highly_variable_genes(adata, n_top_genes=20)"
WILCOXON = f"""{SCANPY}
adata.obs["group"] = adata.obs["background"].astype(str).astype("category")
sc.tl.rank_genes_groups(adata, "group", groups=["False"], reference="True", method="wilcoxon")
"""
SELECT = """
import sys, anndata as ad, cfs_sc as cfs
cfs.tl.select_genes(ad.read_h5ad(sys.argv[1], backed="r"), "background", {})
"""
SELECTOR = """
import sys, anndata as ad, cfs_sc as cfs
adata = ad.read_h5ad(sys.argv[1])
cfs.ContrastiveSelector().fit(adata.X, adata.obs["background"])
"""
TYPED = "sample_key='batch', cell_type_key='label', base=['CD3E', 'CD14', 'MS4A1', 'NKG7']"
COVID = DATA / "data" / "tasks" / "covid.h5ad"
FILES = {
    "covid": None,
    "1000-gzip": (1_000, "gzip"),
    "100000-gzip": (100_000, "gzip"),
    "500000-gzip": (500_000, "gzip"),
    "500000": (500_000, None),
    "1000000-gzip": (1_000_000, "gzip"),
}
TOO_LARGE_FOR_SCANPY = 1_000_000


def contenders(name: str, path: Path, out: str) -> dict[str, list]:
    """List the processes to run on one file. The first is the one that the others are compared with."""
    scripts = {"scanpy: Wilcoxon test": WILCOXON} if name == "covid" else {"scanpy: variable genes": VARIABLE}
    if name.startswith(str(TOO_LARGE_FOR_SCANPY)):
        scripts = {}
    scripts["select_genes"] = SELECT.format("")
    if name == "covid":
        scripts |= {"without the gates": SELECT.format("training=cfs.Training(steps=0)"), "selector": SELECTOR}
    else:
        scripts["with donors, types and a base"] = SELECT.format(TYPED)
    command = ["-m", "cfs_sc", "select", path, "--background-key", "background", "-o", out, "--overwrite"]
    return {label: ["-c", script, path] for label, script in scripts.items()} | {"command, with report": command}


def run(arguments: list, path: Path) -> dict[str, float]:
    # So that no contender finds the file in the page cache thanks to another.
    subprocess.run(["cat", path], stdout=subprocess.DEVNULL, check=True)
    start = time.perf_counter()
    with subprocess.Popen(
        [sys.executable, *arguments], stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL
    ) as process:
        _, status, usage = os.wait4(process.pid, 0)
    if status:
        raise SystemExit(f"This failed: {arguments}")
    return {"seconds": time.perf_counter() - start, "peak GB": usage.ru_maxrss * 1024 / 1e9}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path, help="where the generated files are kept (22 GB for all)")
    parser.add_argument("--files", nargs="+", default=list(FILES), choices=FILES)
    parser.add_argument("--rounds", type=int, default=3)
    args = parser.parse_args()
    for name in args.files:
        path = COVID if name == "covid" else atlas(args.folder, *FILES[name])
        with tempfile.TemporaryDirectory() as out:
            calls = contenders(name, path, out)
            rows = [{"call": call} | run(calls[call], path) for _ in range(args.rounds) for call in calls]
        table = pd.DataFrame(rows).groupby("call", sort=False)
        table = table.median().join(table["seconds"].agg(["min", "max"]))
        show(name, table.assign(speed=table["seconds"].iloc[0] / table["seconds"]))


if __name__ == "__main__":
    main()
