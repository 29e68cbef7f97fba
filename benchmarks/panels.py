"""The worth of backups, and the use and repeatability of large panels."""

import numpy as np
import pandas as pd
from anndata import AnnData
from sklearn.linear_model import Ridge

import cfs_sc as cfs
from cfs_sc._data.cells import load_cells
from cfs_sc._pipeline import preprocess_sample
from cfs_sc._request.build import stored_request
from cfs_sc._stats.programs import find_programs

from common import scorecard, show


def halves(adata: AnnData) -> list[AnnData]:
    return [
        adata[np.sort(rows)].copy() for rows in np.array_split(np.random.default_rng(0).permutation(adata.n_obs), 2)
    ]


def backups_that_help(task: str) -> int:
    """Select on one half of the cells. In the other, count the genes whose backup beats a random expressed gene."""
    rng = np.random.default_rng(0)
    first, second = halves(scorecard().load(task))
    for half in (first, second):
        cfs.tl.select_genes(half, "background")
    request = stored_request(second, "cfs")[0]
    cells = load_cells(request)
    data, in_target = preprocess_sample(cells, request.options), cells.design.is_target
    programs = find_programs(data, data.design)
    salient = (programs.compute_scores(data, data.design) * programs.strength)[in_target]
    values = data.values[in_target].tocsc()

    def error(genes: np.ndarray) -> float:
        x, errors = values[:, genes].toarray(), []
        for train, test in ((slice(0, None, 2), slice(1, None, 2)), (slice(1, None, 2), slice(0, None, 2))):
            errors.append(np.square(Ridge().fit(x[train], salient[train]).predict(x[test]) - salient[test]).mean())
        return float(np.mean(errors))

    table = cfs.get.panel(first)
    panel, backups = (first.var_names.get_indexer(names) for names in (table.index, table["backup_1"]))
    expressed = np.setdiff1d(np.flatnonzero(request.choosable & (cells.compute_detection_rates()[1] > 0.05)), panel)
    wins = 0
    for slot, backup in enumerate(backups):
        backed, *random = (error(np.append(np.delete(panel, slot), g)) for g in [backup, *rng.choice(expressed, 20)])
        wins += backed < np.mean(random)
    return wins


def main() -> None:
    show("Backups that beat a random gene, of 20", pd.Series({t: backups_that_help(t) for t in ("covid", "aml")}))

    aml = scorecard().load("aml")
    cfs.tl.select_genes(aml, "background", n_genes=300)
    show("Roles of 300 genes on aml", cfs.get.panel(aml)["role"].value_counts())
    show("Accuracy for cell_type", cfs.tl.evaluate(aml, "cell_type").groupby("panel", observed=True)["accuracy"].mean())

    panels = []
    for half in halves(scorecard().load("covid")):
        cfs.tl.select_genes(half, "background", n_genes=300)
        panels.append(cfs.get.panel(half).index)
    shared = [one[200:].isin(other).mean() for one, other in (panels, panels[::-1])]
    show("Ranks 201 to 300 on covid that the other half also chose", pd.Series(shared))


if __name__ == "__main__":
    main()
