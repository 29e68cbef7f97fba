"""Read an assay with a model."""

import numpy as np
import pandas as pd
from anndata import AnnData

from .._config import get_config
from .._data.assay import read_assay_values
from .._model.panel_model import PanelModel, check_model
from .._model.prediction import predict_cells
from .._request.assay import locate_model_genes
from .._request.build import get_matrix
from .._request.features import read_features
from .._store import check_key_name


def predict(
    assay: AnnData,
    model: PanelModel,
    *,
    layer: str | None = None,
    gene_symbols: str | None = None,
    key_added: str = "cfs",
) -> None:
    """Give each cell of an assay a state and, if the model has a contrast, a target score.

    The model first estimates each gene's efficiency and background from the assay's own cells. So pass all the cells
    of one run together, patients and controls alike, and compare target scores only within one call.

    Parameters
    ----------
    assay
        Cells by genes, with raw counts. It needs every gene of the model, in any order, by Ensembl ID or by symbol.
        A model from ``normalize=False`` takes values like those that it was fitted on.
    model
        From :func:`cfs_sc.get.model`, :func:`fit_model` or :func:`cfs_sc.io.read_model`.
    layer, gene_symbols
        As in :func:`select_genes`.
    key_added
        The prefix of what is written.

    Returns
    -------
    None
        Writes ``obs["cfs_state"]`` and ``obs["cfs_state_probability"]``. With a contrast, also
        ``obs["cfs_target_score"]``, from 0 for a control's cell to 1 for a patient's, and the scores of any programs
        as ``obsm["cfs_programs"]``. A cell with no count in the model's genes gets missing values.

    Examples
    --------
    >>> import cfs_sc as cfs
    >>> adata = cfs.datasets.simulate(600, 600, 500)
    >>> study, assay = adata[::2].copy(), adata[1::2].copy()
    >>> cfs.tl.select_genes(study, "background", sample_key="donor", cell_type_key="cell_type", n_genes=40)
    >>> cfs.tl.predict(assay, cfs.get.model(study))
    >>> bool((assay.obs["cfs_state"].astype(str) == assay.obs["cell_type"]).mean() > 0.7)
    True
    """
    check_model(model)
    check_key_name(key_added)
    matrix, is_counts = get_matrix(assay, layer), model._readout.transform is not None
    if not assay.n_obs:
        raise ValueError("The assay has no cells.")
    columns = locate_model_genes(model, read_features(assay.var, assay.var_names, gene_symbols))
    prediction = predict_cells(model, read_assay_values(matrix, columns, is_counts=is_counts), get_config())

    probability = prediction.state_probabilities.max(axis=1)
    codes = np.where(np.isnan(probability), -1, prediction.state_probabilities.argmax(axis=1))
    assay.obs[f"{key_added}_state"] = pd.Categorical.from_codes(codes, model.states)
    assay.obs[f"{key_added}_state_probability"] = probability
    # What an earlier model wrote must not pass for this one's result.
    if model.conditions:
        assay.obs[f"{key_added}_target_score"] = prediction.target_scores
    elif f"{key_added}_target_score" in assay.obs:
        assay.obs = assay.obs[assay.obs.columns.drop(f"{key_added}_target_score")]
    if prediction.program_scores.shape[1]:
        assay.obsm[f"{key_added}_programs"] = prediction.program_scores
    else:
        assay.obsm.pop(f"{key_added}_programs", None)
