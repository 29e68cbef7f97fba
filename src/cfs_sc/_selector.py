"""The scikit-learn interface of the pipeline."""

from typing import Any, Literal, Self

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike
from sklearn.base import BaseEstimator
from sklearn.feature_selection import SelectorMixin
from sklearn.utils import Tags
from sklearn.utils.validation import check_consistent_length, check_is_fitted, column_or_1d, validate_data

from ._pipeline import run_selection
from ._request.build import array_request, as_seed
from ._request.columns import Labels, named_labels
from ._request.covariates import Covariate
from ._request.features import read_features
from ._request.groups import read_design
from ._settings import MAX_CELLS, Method, Options, Training


class ContrastiveSelector(SelectorMixin, BaseEstimator):
    """Contrastive feature selection for plain arrays and DataFrames.

    Rows whose ``y`` equals `background` are the controls. All other labels count as one target, so later steps of a
    pipeline can use them. ``transform`` keeps the chosen columns as they are, without normalising them.

    Parameters
    ----------
    background
        The value or values of ``y`` that mark controls. Omit it for a boolean ``y``, where `True` does.
    n_genes, n_context, method, normalize, max_cells, training, device, rng
        As in :func:`cfs_sc.tl.select_genes`.
    drop_technical
        Leave out housekeeping genes and, by a DataFrame's column names, technical genes and unnamed loci.

    Attributes
    ----------
    ranking_ : numpy.ndarray
        Each feature's rank in the panel, from 0, and NaN outside it.
    scores_ : numpy.ndarray
        The share of the contrast that each feature explains alone.
    contrast_pvalue_ : float
        The p-value for any difference between the groups.
    history_ : dict
        The loss, temperature and gate sharpness of each training step.

    Examples
    --------
    >>> import cfs_sc as cfs
    >>> adata = cfs.datasets.simulate(500, 500, 1000)
    >>> selector = cfs.ContrastiveSelector(background="healthy", n_genes=5)
    >>> selector.fit_transform(adata.X, adata.obs["condition"]).shape
    (1000, 5)
    """

    def __init__(
        self,
        background: Any = None,
        *,
        n_genes: int = 20,
        n_context: int | None = None,
        method: Method = "salient",
        normalize: bool | Literal["auto"] = "auto",
        drop_technical: bool = True,
        max_cells: int = MAX_CELLS,
        training: Training | None = None,
        device: str = "auto",
        rng: int | np.random.Generator | None = 0,
    ) -> None:
        self.background = background
        self.n_genes = n_genes
        self.n_context = n_context
        self.method = method
        self.normalize = normalize
        self.drop_technical = drop_technical
        self.max_cells = max_cells
        self.training = training
        self.device = device
        self.rng = rng

    def fit(
        self,
        X: Any,
        y: ArrayLike,
        *,
        samples: ArrayLike | None = None,
        batches: ArrayLike | None = None,
        cell_types: ArrayLike | None = None,
        covariates: Any = None,
    ) -> Self:
        """Choose the features.

        Parameters
        ----------
        X
            Rows by features: an array, a sparse matrix or a DataFrame.
        y
            Each row's label.
        samples, batches, cell_types
            Each row's donor, technical batch and cell type.
        covariates
            Each row's covariates, as for ``covariate_keys`` of :func:`cfs_sc.tl.select_genes`: one column, or
            several in a DataFrame, a dict or a two-dimensional array.

        Returns
        -------
        ContrastiveSelector
            The fitted selector.

        Examples
        --------
        >>> import cfs_sc as cfs
        >>> adata = cfs.datasets.simulate(500, 500, 1000)
        >>> selector = cfs.ContrastiveSelector(n_genes=3)
        >>> selector = selector.fit(adata.X, adata.obs["background"], samples=adata.obs["donor"])
        >>> adata.var["planted"][selector.get_support()].tolist()
        [True, True, True]
        """
        if y is None:
            raise ValueError("ContrastiveSelector requires y to be passed, but the target y is None.")
        X = validate_data(self, X, accept_sparse=["csr", "csc"], ensure_all_finite=False)
        given = {"y": y, "samples": samples, "batches": batches, "cell_types": cell_types}
        named = named_labels(self.background)
        labels = {name: Labels.of(column_or_1d(x), name, named) for name, x in given.items() if x is not None}
        table = pd.DataFrame(covariates)
        columns = [Covariate.from_values(values, f"covariates[{name!r}]") for name, values in table.items()]
        check_consistent_length(X, *(x.codes for x in (*labels.values(), *(column.labels for column in columns))))
        options = Options(
            n_genes=self.n_genes,
            n_context=self.n_context,
            method=self.method,
            normalize=self.normalize,
            max_cells=self.max_cells,
            training=Training() if self.training is None else self.training,
            device=str(self.device),
            seed=as_seed(self.rng),
        )
        design, legend = read_design(
            labels["y"],
            self.background,
            None,
            donors=labels.get("samples"),
            batches=labels.get("batches"),
            cell_types=labels.get("cell_types"),
            as_donors="samples=",
            pooled=True,
            covariates=columns,
        )
        var = pd.DataFrame(index=getattr(self, "feature_names_in_", np.arange(X.shape[1]).astype(str)))
        names, anything = read_features(var, var.index), np.ones(len(var), bool)
        result = run_selection(
            array_request(X, range(X.shape[0]), names, design, legend, anything, options, self.drop_technical)
        )
        self.ranking_, self.scores_ = result.ranks, result.scores
        self.contrast_pvalue_, self.history_ = result.pvalue, result.panel.history
        return self

    def _get_support_mask(self) -> np.ndarray:
        check_is_fitted(self, "ranking_")
        return np.isfinite(self.ranking_)

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = True
        tags.target_tags.required = True
        return tags
