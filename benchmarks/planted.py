"""The slots that a planted response takes, and the warning where there is none."""

import warnings
from collections.abc import Callable
from functools import partial

import numpy as np
import pandas as pd
import scanpy as sc
from anndata import AnnData

import cfs_sc as cfs

from common import chosen, pick_genes, plant, scorecard, show, thin

N_SEEDS = 5
N_NULLS = 10
simulate = cfs.datasets.simulate


def real(task: str, responders: float, rng: np.random.Generator, target_share: float = 0.5) -> AnnData:
    """Split real cells at random, thin them to 1,500 counts, and plant 40 genes in some of the target."""
    adata = scorecard().load(task)
    thin(adata, np.ones(adata.n_obs, bool), 1500 / np.median(np.asarray(adata.X.sum(axis=1))), rng)
    adata.obs["background"] = rng.random(adata.n_obs) > target_share
    genes = pick_genes(adata, 40, rng)
    plant(adata, ~adata.obs["background"].to_numpy() & (rng.random(adata.n_obs) < responders), genes, rng)
    adata.var["planted"] = np.isin(np.arange(adata.n_vars), genes)
    return adata


def shallow(rng: np.random.Generator, *, background: bool, logged: bool) -> AnnData:
    adata = real("covid", 0.3, rng)
    thin(adata, adata.obs["background"].to_numpy() == background, 1 / 3, rng)
    if logged:
        sc.pp.normalize_total(adata, target_sum=1e4)
        sc.pp.log1p(adata)
    return adata


def one_lineage(adata: AnnData, rng: np.random.Generator, lineage: np.ndarray | None = None) -> AnnData:
    """Thin to 500 counts, and plant 40 genes in a third of the target's cells of one lineage."""
    lineage = (adata.obs["cell_type"] == "type 2").to_numpy() if lineage is None else lineage
    thin(adata, np.ones(adata.n_obs, bool), 500 / np.median(np.asarray(adata.X.sum(axis=1))), rng)
    genes = pick_genes(adata, 40, rng, 0.5, 5)
    plant(adata, ~adata.obs["background"].to_numpy() & lineage & (rng.random(adata.n_obs) < 1 / 3), genes, rng)
    adata.var["planted"] = np.isin(np.arange(adata.n_vars), genes)
    return adata


def cytotoxic_response(rng: np.random.Generator) -> AnnData:
    adata = scorecard().load("covid")
    adata.obs["background"] = rng.random(adata.n_obs) < 0.5
    return one_lineage(adata, rng, adata[:, "NKG7"].X.toarray().ravel() > 2)


def with_decoy(adata: AnnData, cells: np.ndarray, count: int, folds: tuple, rng: np.random.Generator) -> AnnData:
    genes = pick_genes(adata, count, rng, 0.3, 20)
    plant(adata, cells, genes, rng, folds)
    adata.var["decoy"] = np.isin(np.arange(adata.n_vars), genes)
    return adata


def one_donor_decoy(rng: np.random.Generator, responders: float) -> AnnData:
    adata = simulate(responders=responders, donor_effect=0.2, rng=rng)
    own = (adata.obs["donor"] == "donor 12").to_numpy() & (rng.random(adata.n_obs) < 0.5)
    return with_decoy(adata, own, 40, (4, 20), rng)


def batch_decoy(rng: np.random.Generator) -> AnnData:
    adata = simulate(n_batches=1, rng=rng)
    adata.obs["batch"] = rng.random(adata.n_obs) < np.where(adata.obs["background"], 0.2, 0.8)
    return with_decoy(adata, adata.obs["batch"].to_numpy(), 200, (2, 8), rng)


def healthy_halves(rng: np.random.Generator) -> AnnData:
    adata = scorecard().load("pbmc")
    adata.obs["background"] = rng.permutation(adata.n_obs) % 2 == 0
    return adata


def run(make: Callable[..., AnnData], n_seeds: int, **options: object) -> dict[str, float]:
    rows = []
    for seed in range(n_seeds):
        adata = make(rng=np.random.default_rng(100 + seed))
        with warnings.catch_warnings(record=True) as caught:
            warnings.simplefilter("always")
            panel = adata.var[chosen(adata, **options)]
        warned = any(issubclass(warning.category, cfs.NoContrastWarning) for warning in caught)
        rows.append([np.sum(panel.get("planted", 0)), np.sum(panel.get("decoy", 0)), warned])
    planted, decoys, warned = np.array(rows).T
    return {
        "planted, least": planted.min(),
        "mean": planted.mean(),
        "decoys, most": decoys.max(),
        "warned": warned.sum(),
    }


def main() -> None:
    cases = {
        "simulated, 30% respond": (simulate, {}),
        "simulated, all respond": (partial(simulate, responders=1), {}),
        "simulated, 1% of 4,000": (partial(simulate, 4000, responders=0.01), {}),
        "covid cells, 30% respond": (partial(real, "covid", 0.3), {}),
        "aml cells, 30% respond": (partial(real, "aml", 0.3), {}),
        "aml cells, 1% of 4,000": (partial(real, "aml", 0.01, target_share=0.77), {}),
        "covid cells, a third of one lineage, 500 counts": (cytotoxic_response, {}),
        "shallow target, counts": (partial(shallow, background=False, logged=False), {}),
        "shallow target, logged": (partial(shallow, background=False, logged=True), {}),
        "shallow background, counts": (partial(shallow, background=True, logged=False), {}),
        "shallow background, logged": (partial(shallow, background=True, logged=True), {}),
        "one donor's decoy, 30% respond": (partial(one_donor_decoy, responders=0.3), {"sample_key": "donor"}),
        "one donor's decoy, all respond": (partial(one_donor_decoy, responders=1), {"sample_key": "donor"}),
        "batch decoy": (batch_decoy, {"batch_key": "batch"}),
        "batch decoy, without batch_key": (batch_decoy, {}),
    }
    table = pd.DataFrame({name: run(make, N_SEEDS, **options) for name, (make, options) in cases.items()}).T
    show(f"Slots of 20, over {N_SEEDS} studies", table)
    nulls = {
        "random halves of pbmc": run(healthy_halves, N_NULLS),
        "6 against 6 healthy donors": run(
            partial(simulate, n_programmes=0, donor_effect=0.3), N_NULLS, sample_key="donor"
        ),
    }
    show(f"NoContrastWarning in {N_NULLS} studies", pd.DataFrame(nulls).loc["warned"])


if __name__ == "__main__":
    main()
