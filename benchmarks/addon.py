"""Measure whether an add-on earns its price, and what a large base and a large panel cost.

python benchmarks/addon.py [worth] [size]
"""

import resource
import sys
import warnings
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from multiprocessing import get_context

import pandas as pd
from anndata import AnnData

import cfs_sc as cfs

from common import DATA, protocol, show, side_by_side, visible

PANELS = DATA / "data" / "panels"
N_ADDED = 100
GROUPS = {"background_key": "background", "sample_key": "donor", "cell_type_key": "cell_type"}


def worth() -> None:
    """Score the immuno-oncology panel in unseen donors: alone, and with each choice of further genes."""
    cohorts, base = protocol("cohorts"), cfs.io.read_genes(PANELS / "Xenium_hIO_v1_metadata.csv")

    def added(adata: AnnData, name: str) -> list[str]:
        in_base = adata.var_names.isin(base["symbol"])
        if name == "cfs-sc":
            cfs.tl.select_genes(adata, base=base, n_genes=N_ADDED, **GROUPS)
            return adata.var_names[in_base | adata.var["cfs_selected"]].tolist()
        ranked = cohorts.pseudobulk(adata, adata.n_vars).difference(base["symbol"], sort=False)
        return [*adata.var_names[in_base], *ranked[: N_ADDED * (name == "pseudobulk")]]

    def scored(adata: AnnData, name: str) -> dict[str, float]:
        n_visible = visible(adata).var_names.isin(base["symbol"]).sum()
        return cohorts.score(adata, lambda seen, _: added(seen, name), n_visible + N_ADDED * (name != "nothing"))

    studies = {name: cohorts.load(name) for name in ("aml", "covid_liu")}
    rows = {
        (study, name): scored(adata, name)
        for study, adata in studies.items()
        for name in ("nothing", "pseudobulk", "cfs-sc")
    }
    show("The base with 100 more genes, in unseen donors", pd.DataFrame(rows).T[["disease", "types"]])


def timed(options: dict) -> dict[str, float]:
    adata = protocol("cohorts").load("aml")
    calls = {"default": {}, "seconds": options}
    times = side_by_side({name: partial(cfs.tl.select_genes, adata, **GROUPS, **own) for name, own in calls.items()}, 2)
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1e6
    return {**times, "ratio": times["seconds"] / times["default"], "peak GB": peak}


def size() -> None:
    """Time large problems beside a default selection, each in a process of its own."""
    prime = cfs.io.read_genes(PANELS / "XeniumPrimeHuman5Kpan_tissue_pathways_metadata.csv")
    cases = {f"{n:,} genes": {"n_genes": n} for n in (20, 300, 2000)}
    cases["100 on a base of 5,001"] = {"base": prime, "n_genes": 100}
    with ProcessPoolExecutor(1, get_context("spawn"), max_tasks_per_child=1) as pool:
        show("Large problems on aml", pd.DataFrame(pool.map(timed, cases.values()), list(cases)))


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    for part in sys.argv[1:] or ["worth", "size"]:
        {"worth": worth, "size": size}[part]()
