"""Fit a model to any list of genes."""

from collections.abc import Iterable
from dataclasses import replace
from typing import Any, Literal

import numpy as np
from anndata import AnnData

from .._model.panel_model import PanelModel
from .._pipeline import run_fit
from .._request.build import as_seed, build_request
from .._request.gene_lists import locate
from .._settings import MAX_CELLS, MAX_GENE_COUNT, Options, Training
from ._select import Genes


def fit_model(
    adata: AnnData,
    genes: Genes,
    background_key: str | None = None,
    *,
    background: Any = None,
    target: Any = None,
    cell_type_key: str | None = None,
    sample_key: str | Literal[False] | None = None,
    batch_key: str | Iterable[str] | None = None,
    covariate_keys: str | Iterable[str] | None = None,
    layer: str | None = None,
    normalize: bool | Literal["auto"] = "auto",
    drop_technical: bool = True,
    gene_symbols: str | None = None,
    max_cells: int = MAX_CELLS,
    training: Training | None = None,
    device: str = "auto",
    rng: int | np.random.Generator | None = 0,
) -> PanelModel:
    """Train a model that reads an assay of `genes`, such as a vendor's panel.

    Parameters
    ----------
    adata
        The single-cell reference. Nothing is written to it.
    genes
        Up to 2,000 genes of `adata`: names, or a table from :func:`cfs_sc.io.read_genes`.
    background_key
        The column of ``obs`` that tells controls from the target. Without it, the model learns only the states.
    background, target, cell_type_key, sample_key, batch_key, covariate_keys
        As in :func:`select_genes`.
    layer, normalize, drop_technical, gene_symbols, max_cells, training, device, rng
        As in :func:`select_genes`.

    Returns
    -------
    PanelModel
        The model, for :func:`predict`.

    Examples
    --------
    >>> import cfs_sc as cfs
    >>> adata = cfs.datasets.simulate(300, 300, 500)
    >>> markers = adata.var_names[adata.var["marker_of"].notna()]
    >>> model = cfs.tl.fit_model(adata, markers, cell_type_key="cell_type")
    >>> sorted(model.states) == sorted(adata.obs["cell_type"].unique())
    True
    """
    if background_key is None and (background is not None or target is not None):
        raise ValueError("background and target are values of a column. Name that column with background_key.")
    options = Options(
        n_genes=1,
        method="salient",
        normalize=normalize,
        max_cells=max_cells,
        training=Training() if training is None else training,
        device=str(device),
        seed=as_seed(rng),
    )
    if not options.training.steps:
        raise ValueError("A model needs training, and training.steps is 0. Leave training out.")
    arguments = {
        "background_key": background_key,
        "background": background,
        "target": target,
        "layer": layer,
        "sample_key": None if sample_key is False else sample_key,
        "batch_key": batch_key,
        "covariate_keys": covariate_keys,
        "cell_type_key": cell_type_key,
        "drop_technical": drop_technical,
        "gene_symbols": gene_symbols,
    }
    request, lists, _ = build_request(adata, options, arguments, has_contrast=background_key is not None)
    columns = locate(lists.names, genes, "genes")
    if not 0 < len(columns) <= MAX_GENE_COUNT:
        raise ValueError(f"genes names {len(columns):,} genes, and a model reads from 1 to {MAX_GENE_COUNT:,}.")
    request = replace(request, included=columns, options=replace(options, n_genes=len(columns)))
    return run_fit(request, lists.names, has_contrast=background_key is not None)
