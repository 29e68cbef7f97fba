"""Whether another draw of donors or cells would give the same panel."""

from dataclasses import replace

import numpy as np
import pandas as pd
from anndata import AnnData

from .._data.cells import load_cells
from .._evaluation.stability import count_responding_donors, resample_design
from .._messages import progress, without_info
from .._pipeline import reselect_genes
from .._request.build import as_seed, stored_request
from .._request.columns import obs_labels
from .._settings import check_integer
from .._store import add_part, has_part, read_result


@without_info()
def stability(
    adata: AnnData,
    *,
    sample_key: str | None = None,
    n_rounds: int = 20,
    key: str = "cfs",
    device: str = "auto",
    rng: int | np.random.Generator | None = 0,
    inplace: bool = True,
) -> pd.DataFrame | None:
    """Repeat the stored selection on resampled donors or cells, and count how often each gene returns.

    A round leaves out a quarter of each group's donors or, where donors are not known, half of the cells. It then
    repeats every step, from matching depths to training the gates, so it takes nearly as long as a selection.

    Parameters
    ----------
    adata
        The object that :func:`select_genes` ran on.
    sample_key
        The column of donors to resample. By default, the one that the selection used, if any.
    n_rounds
        The number of repeats.
    key
        The selection's ``key_added``.
    device
        As in :func:`select_genes`.
    rng
        A seed or a generator for the resampling.
    inplace
        Store the table for :func:`cfs_sc.get.stability`. With `False`, return it and write nothing.

    Returns
    -------
    pandas.DataFrame or None
        With ``inplace=False``, the table of :func:`cfs_sc.get.stability`.

    Examples
    --------
    >>> import cfs_sc as cfs
    >>> adata = cfs.datasets.simulate(500, 500, 1000)
    >>> cfs.tl.select_genes(adata, "background", n_genes=10)
    >>> cfs.tl.stability(adata, sample_key="donor", n_rounds=5)
    >>> bool(cfs.get.stability(adata)["one_donor"].any())
    False
    """
    check_integer("n_rounds", n_rounds, 2)
    rounds_rng = np.random.default_rng(as_seed(rng))
    request, names, genes = stored_request(adata, key, device=str(device))
    result = read_result(adata, key)
    panel = result["panel"]
    sample_key = result["params"].get("sample_key") if sample_key is None else sample_key
    donors = None if sample_key is None else obs_labels(adata.obs, sample_key, "sample_key").codes

    cells = load_cells(request)
    design = cells.design
    if donors is not None:
        donors = donors[cells.rows]
        design, donors = design.take(donors >= 0), donors[donors >= 0]
        if len(np.unique(donors[design.is_target])) < 2:
            raise ValueError(f"The target has fewer than two donors in obs[{sample_key!r}], so none can be left out.")
    if has_part(result, "effects") and sample_key == result["params"].get("sample_key"):
        responding, one_donor = (
            np.asarray(panel["responding_donors"]),
            np.asarray(panel["flag"].str.contains("one donor")),
        )
    else:
        responding, one_donor = count_responding_donors(
            cells, replace(design, donor=donors), genes, request.options.config
        )

    is_selected = np.zeros((n_rounds, adata.n_vars), bool)
    for row in progress(is_selected, "Resampling"):
        row[reselect_genes(request, cells, resample_design(design, donors, rounds_rng), rounds_rng)] = True

    with_backups = is_selected[:, genes]
    for slot, backups in enumerate(panel.filter(regex=r"^backup_\d").to_numpy(str)):
        with_backups[:, slot] |= is_selected[:, names.index.isin(backups)].any(axis=1)
    table = panel[["gene", "rank", "symbol", "role"]].assign(
        frequency=is_selected[:, genes].mean(axis=0),
        frequency_with_backups=with_backups.mean(axis=0),
        responding_donors=responding,
        one_donor=one_donor & np.asarray(panel["role"] != "context"),
    )
    if not inplace:
        return table.set_index("gene")
    entry = {"table": table, "n_rounds": n_rounds, "resampled": "cells" if donors is None else "donors"}
    add_part(adata, key, "stability", entry)
    return None
