"""Check the fold changes, q-values and forecast on the cohorts, and time them.

python benchmarks/effects.py [deseq] [chance] [forecast] [speed]
"""

import sys
import warnings
from functools import partial
from unittest.mock import patch

import numpy as np
import pandas as pd
from anndata import AnnData

import cfs_sc as cfs
from cfs_sc.tl import _select

from common import protocol, seconds, show, side_by_side, visible

FEWEST_CELLS = 5


def select(adata: AnnData, key: str = "background", *, typed: bool = True, **options: object) -> None:
    types = "cell_type" if typed and "cell_type" in adata.obs else None
    cfs.tl.select_genes(adata, key, sample_key="donor", cell_type_key=types, **options)


def against_pydeseq2(adata: AnnData, ours: pd.DataFrame, design: str, n_others: int = 1000) -> dict[str, float]:
    """Compare some rows of the effects with PyDESeq2 on the summed counts of `adata`, and of `n_others` more genes."""
    from pydeseq2.dds import DeseqDataSet
    from pydeseq2.ds import DeseqStats

    groups = adata.obs.groupby(["donor", "background"], observed=True).indices
    samples = {key: rows for key, rows in groups.items() if len(rows) >= FEWEST_CELLS}
    counts = pd.DataFrame([adata.X[rows].sum(axis=0).A1 for rows in samples.values()], columns=adata.var_names)
    wanted = counts.columns.isin(ours["gene"]) | (np.arange(adata.n_vars) % max(adata.n_vars // n_others, 1) == 0)
    labels = pd.DataFrame([(str(donor), str(side)) for donor, side in samples], columns=["donor", "control"])
    tables = {"counts": counts.loc[:, wanted].astype(int).rename(index=str), "metadata": labels.rename(index=str)}
    data = DeseqDataSet(**tables, design=design, quiet=True, n_cpus=1)
    data.deseq2()
    stats = DeseqStats(data, ["control", "False", "True"], quiet=True, n_cpus=1)
    stats.summary()
    both = ours.join(stats.results_df, on="gene", rsuffix="_theirs")
    expressed, significant = both.query("baseMean >= 5"), both.query("padj < 0.05")
    return {
        "correlation": expressed["log2_fold_change"].corr(expressed["log2FoldChange"]),
        "significant": len(significant),
        "other sign": (significant["log2_fold_change"] * significant["log2FoldChange"] <= 0).sum(),
    }


def deseq() -> None:
    rows = {}
    for name, design in (("her2", "~donor + control"), ("covid_liu", "~control")):
        select(adata := protocol("cohorts").load(name), n_genes=100)
        for state, ours in cfs.get.effects(adata).dropna(subset="pvalue").groupby("state"):
            if state == "all cells":
                rows[name, state] = against_pydeseq2(adata, ours, design)
            elif "cell_type" in adata.obs:
                rows[name, state] = against_pydeseq2(adata[adata.obs["cell_type"] == state].copy(), ours, design)
    show("Against PyDESeq2", pd.DataFrame(rows).T)


def chance() -> None:
    adata = protocol("cohorts").load("covid_liu")
    healthy, alarms = adata[adata.obs["background"]].copy(), {"with types": 0, "without": 0}
    for seed in range(20):
        half = np.random.default_rng(seed).permutation(healthy.obs["donor"].unique().tolist())[:6]
        healthy.obs["half"] = healthy.obs["donor"].isin(half)
        for name in alarms:
            select(healthy, "half", typed=name == "with types")
            effects = cfs.get.effects(healthy)
            alarms[name] += (effects["gene"].isin(cfs.get.panel(healthy).index) & (effects["qvalue"] < 0.05)).any()
    show("Of 20 random splits of healthy donors, those with a panel gene at q < 0.05", pd.Series(alarms))


def forecast() -> None:
    cohorts, rows = protocol("cohorts"), {}
    for name in (*cohorts.STUDIES, "autism"):
        adata = cohorts.load(name)
        for size in (20, 100):
            select(shown := visible(adata), n_genes=size)
            table = cfs.tl.evaluate(shown, sizes=size, sensitivities=1).query("panel == 'cfs'")
            scored = cohorts.score(adata, cohorts.ROWS["cfs_sc_typed"], size)["disease"]
            rows[size, name] = {"forecast": table.groupby("fold")["auc"].mean().mean(), "trees": scored}
    show("Disease AUC in unseen donors", pd.DataFrame(rows).T.sort_index())


def speed() -> None:
    rows, spent, real = {}, [], _select.build_evidence_tables

    def timed(*arguments: object) -> dict:
        tables = {}
        spent.append(seconds(lambda: tables.update(real(*arguments))))
        return tables

    for name in ("covid_liu", "aml", "her2"):
        adata = protocol("cohorts").load(name)
        with patch.object(_select, "build_evidence_tables", timed):
            times = side_by_side({"select": partial(select, adata), "forecast": partial(cfs.tl.evaluate, adata)}, 3)
        rows[name] = {**times, "of which all tables": np.median(spent[-3:])}
    show("Seconds", pd.DataFrame(rows).T)


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    parts = {part.__name__: part for part in (deseq, chance, forecast, speed)}
    for name in sys.argv[1:] or parts:
        parts[name]()
