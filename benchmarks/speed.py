"""Time and memory on the real tasks, beside scanpy's Wilcoxon test and the paper's literal recipe."""

import argparse
import tempfile
import warnings
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
import scanpy as sc
from anndata import AnnData
from sklearn.cluster import KMeans

import cfs_sc as cfs
from cfs_sc._cli import main as command

from common import DATA, protocol, scorecard, seconds, show, side_by_side

LITERAL_STEPS = (4, 14)


def wilcoxon(adata: AnnData) -> None:
    adata = adata.copy()
    adata.obs["group"] = adata.obs["background"].astype(str).astype("category")
    sc.pp.normalize_total(adata, target_sum=1e4)
    sc.pp.log1p(adata)
    sc.tl.rank_genes_groups(adata, "group", groups=["False"], reference="True", method="wilcoxon")


def interfaces(task: str, out: Path) -> pd.Series:
    adata, path = scorecard().load(task), DATA / "data" / "tasks" / f"{task}.h5ad"
    select = partial(cfs.tl.select_genes, adata, "background")
    arguments = ["select", str(path), "--background-key", "background", "-o", str(out), "--overwrite", "-q"]
    times = side_by_side(
        {
            "scanpy Wilcoxon": partial(wilcoxon, adata),
            "select_genes, 300 genes": partial(select, n_genes=300),
            "select_genes": select,
            "ContrastiveSelector": partial(cfs.ContrastiveSelector().fit, adata.X, adata.obs["background"]),
        },
        repeats=3,
    )
    slow = {
        "stability, 2 rounds": partial(cfs.tl.stability, adata, n_rounds=2),
        "command with report": partial(command, arguments),
    }
    return pd.concat([times, side_by_side(slow, repeats=1)])


def with_cell_types(adata: AnnData, **options: object) -> pd.Series:
    select = partial(cfs.tl.select_genes, adata, "background", **options)
    calls = {"without types": select, "with types": partial(select, cell_type_key="cell_type")}
    return side_by_side(calls | {"scanpy Wilcoxon": partial(wilcoxon, adata)}, repeats=3)


def clustered(adata: AnnData, count: int) -> AnnData:
    """Stand clusters in for the cell types that a study lacks."""
    logged = sc.pp.log1p(adata.X[:, np.argsort(-adata.X.sum(axis=0).A1)[:1000]].toarray())
    adata.obs["cell_type"] = KMeans(count, random_state=0).fit_predict(sc.pp.pca(logged, 20))
    return adata


def many_labels() -> pd.Series:
    adata = clustered(protocol("cohorts").load("aml"), 60)
    conditions = np.where(adata.obs["background"], 0, 1 + np.arange(adata.n_obs) % 20)
    adata.obs = adata.obs.assign(many=conditions, few=conditions.clip(max=1), one=0)
    select = partial(cfs.tl.select_genes, adata, background=0, sample_key="donor")
    calls = {"one of each": partial(select, "few", cell_type_key="one")}
    return side_by_side(calls | {"60 types, 20 conditions": partial(select, "many", cell_type_key="cell_type")}, 2)


def against_literal(adata: AnnData, method: str) -> dict[str, float]:
    """Time two short runs of the literal recipe, and extend the line through them to its 8,000 steps."""
    select = partial(cfs.tl.select_genes, adata, "background", method=method)
    default = side_by_side({"default": select}, repeats=1)["default"]
    few, more = (seconds(partial(select, training=cfs.Training.paper(steps=steps))) for steps in LITERAL_STEPS)
    literal = few + (more - few) / (LITERAL_STEPS[1] - LITERAL_STEPS[0]) * (8000 - LITERAL_STEPS[0])
    return {"default": default, "literal": literal, "ratio": literal / default}


def types() -> None:
    studies = {"covid": (clustered(scorecard().load("covid"), 12), {}), "aml": (scorecard().load("aml"), {})}
    studies["aml cohort"] = (protocol("cohorts").load("aml"), {"sample_key": "donor"})
    show("Seconds", pd.DataFrame({name: with_cell_types(adata, **keys) for name, (adata, keys) in studies.items()}))
    show("Seconds", many_labels())


def faces() -> None:
    with tempfile.TemporaryDirectory() as out:
        show("Seconds on covid", interfaces("covid", Path(out)))


def paper() -> None:
    covid = scorecard().load("covid")
    show("The paper's methods on covid", pd.DataFrame({m: against_literal(covid, m) for m in ("pretrained", "gates")}))


if __name__ == "__main__":
    parts = {"types": types, "faces": faces, "paper": paper}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", default=list(parts), help=", ".join(parts))
    warnings.simplefilter("ignore")
    sc.settings.verbosity = "error"
    for part in parser.parse_args().parts:
        parts[part]()
