"""`cfs-sc demo`: a selection whose answer is known."""

from argparse import Namespace

import numpy as np

from .. import get, tl
from .._evaluation.baselines import select_highly_variable
from .._preprocessing.depth import TARGET_SUM, compute_depths, log_normalize
from ..datasets import simulate
from ._summary import panel_text


def run(args: Namespace) -> None:
    """Select from a simulated study, and count the planted genes that were found."""
    adata = simulate()
    planted, n_controls = adata.var["planted"], adata.obs["background"].sum()
    print(
        f"Simulated {adata.n_obs - n_controls:,} disease and {n_controls:,} healthy cells with {adata.n_vars:,} genes. "
        f"{planted.sum()} genes are planted: they rise in some of the disease cells.\n"
    )
    tl.select_genes(adata, "condition", background="healthy", sample_key="donor")
    panel = get.panel(adata)
    found, everything = planted.loc[panel.index].to_numpy(), np.ones(adata.n_vars, bool)
    variable = select_highly_variable(
        log_normalize(adata.X, compute_depths(adata.X, everything), TARGET_SUM), everything, len(panel)
    )
    print(panel_text(panel, planted=np.where(found, "yes", "no")))
    print(f"\nPlanted genes in the cfs-sc panel: {found.sum()} of {len(panel)}")
    print(f"Planted genes among scanpy's highly variable genes: {planted.iloc[variable].sum()} of {len(panel)}")
