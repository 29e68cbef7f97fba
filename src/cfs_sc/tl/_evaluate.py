"""Put a panel to the test in held-out donors or cells, beside the usual choices of genes."""

from collections.abc import Iterable, Mapping, Sequence
from typing import Literal

import numpy as np
import pandas as pd
from anndata import AnnData
from sklearn.base import BaseEstimator
from sklearn.ensemble import ExtraTreesClassifier

from .._data.cells import load_cells
from .._evaluation.accuracy import compute_accuracies
from .._evaluation.forecast import Fold, compute_forecast
from .._evaluation.label_folds import assign_forecast_folds, find_predictable_cells, split_label_folds
from .._evaluation.panel_comparison import (
    BASE,
    BASELINES,
    PSEUDOBULK,
    RANDOM,
    VARIABLE,
    WILCOXON,
    GeneSelection,
    PanelComparison,
    describe_training_cells,
)
from .._messages import listing, log_warning, progress, without_info
from .._pipeline import preprocess_sample
from .._preprocessing.states import get_reported_states
from .._reporting.tables import DisplayNames
from .._request.build import as_seed, stored_request
from .._request.columns import Labels, as_list, obs_labels
from .._request.gene_lists import locate
from .._request.names import GeneNames
from .._settings import check_integer, check_number
from .._stats.state_profiles import build_state_profiles
from .._store import read_result
from .._wording import arg

SENSITIVITIES = (1.0, 0.25)


@without_info()
def evaluate(
    adata: AnnData,
    label_key: str | None = None,
    *,
    key: str = "cfs",
    panels: Mapping[str, Iterable[str]] | None = None,
    sample_key: str | Literal[False] | None = None,
    n_folds: int | None = None,
    reselect: bool = True,
    sizes: int | Iterable[int] | None = None,
    sensitivities: float | Iterable[float] | None = None,
    classifier: BaseEstimator | None = None,
    device: str = "auto",
    rng: int | np.random.Generator | None = 0,
) -> pd.DataFrame:
    """Forecast how the panel will do in new patients or, with `label_key`, how well it predicts that label.

    The forecast asks how well single cells of held-out donors are told apart: case from control within each state, and
    each state from the others. The usual alternatives are scored on the same folds. With a base panel, each is scored
    together with it, and ``"base"`` is the base alone.

    Parameters
    ----------
    adata
        The object that :func:`select_genes` ran on. Nothing is written to it.
    label_key
        A column of ``obs`` to predict in the target cells, in place of the forecast. No panel sees it.
    key
        The selection's ``key_added``.
    panels
        Further panels by name, each a list of genes by index, symbol or Ensembl ID.
    sample_key
        The column of donors, whom the folds keep apart. By default, the one that the selection used, if any.
        With `False`, the folds split cells whatever their donor.
    n_folds
        By default three for the forecast and five for a label, or fewer where donors are few.
    reselect
        Choose the panel and its alternatives again for each fold, without the held-out donors or cells. With `False`
        the stored panel is scored, which has seen them.
    sizes
        The forecast's panel sizes. By default a quarter, a half and all of the panel.
    sensitivities
        The shares of the study's counts that the next assay may catch, for the forecast. By default 1 and 0.25.
    classifier
        A scikit-learn classifier. By default, linear discriminants for the forecast, and 100 extremely randomised
        trees for a label.
    device
        As in :func:`select_genes`, wherever the panel was chosen.
    rng
        A seed or a generator for the folds, the lost counts, the random genes and the default classifier.

    Returns
    -------
    pandas.DataFrame
        The forecast has a row for each ``panel``, ``n_genes``, ``sensitivity``, ``fold`` and ``state``, with ``auc``,
        ``recall`` and what was ``held_out``. A label gives a row for each panel and fold, with ``accuracy``,
        ``balanced_accuracy``, ``auc`` and ``selected_on``. The panel goes by its `key`.

    Examples
    --------
    >>> import cfs_sc as cfs
    >>> adata = cfs.datasets.simulate(500, 500, 1000, responders=1)
    >>> cfs.tl.select_genes(adata, "background", sample_key="donor", n_genes=10)
    >>> forecast = cfs.tl.evaluate(adata).query("panel == 'cfs' and sensitivity == 1")
    >>> bool(forecast.groupby("n_genes")["auc"].mean()[10] > 0.9)
    True
    """
    if n_folds is not None:
        check_integer("n_folds", n_folds, 2)
    if label_key is not None and (sizes is not None or sensitivities is not None):
        raise ValueError("sizes and sensitivities belong to the forecast. Leave them out, or leave out label_key.")
    request, names, genes = stored_request(adata, key, device=str(device))
    result = read_result(adata, key)
    user_panels = _locate_panels(
        {} if panels is None else panels, names, taken=(key, *BASELINES, *[BASE] * bool(len(request.base)))
    )
    if sample_key is None:
        sample_key = result["params"].get("sample_key", False)
    donor_of_row = None if sample_key is False else obs_labels(adata.obs, sample_key, "sample_key").codes
    labels = None if label_key is None else obs_labels(adata.obs, label_key, "label_key", words=False)
    forecast_grid = (
        _parse_sizes(sizes, len(genes)),
        _parse_sensitivities(sensitivities, is_counts=bool(request.options.normalize)),
    )
    if labels is None and classifier is not None and not hasattr(classifier, "predict_proba"):
        raise ValueError("The forecast needs a classifier that has predict_proba.")

    # The stored seed and max_cells draw the very cells that the panel was fitted on.
    cells = load_cells(request)
    stored = GeneSelection(genes, describe_training_cells(result["preprocessing"]["n_fitted"]))
    generator = np.random.default_rng(as_seed(rng))
    comparison = PanelComparison(request, cells, key, stored, user_panels, reselect, generator)
    donors = None if donor_of_row is None else donor_of_row[cells.rows]
    if labels is not None:
        return _score_against_labels(comparison, labels, donors, n_folds, classifier)
    return _run_forecast(comparison, names, donors, n_folds, *forecast_grid, classifier)


def _run_forecast(
    comparison: PanelComparison,
    names: GeneNames,
    donors: np.ndarray | None,
    n_folds: int | None,
    sizes: Sequence[int],
    sensitivities: Sequence[float],
    classifier: BaseEstimator | None,
) -> pd.DataFrame:
    request, cells, design = comparison.request, comparison.cells, comparison.cells.design
    fold = assign_forecast_folds(design, donors, cells.sampling_weights, n_folds, comparison.rng)
    if donors is None:
        log_warning(
            "The forecast holds out cells, not donors, so it overstates the result in new patients. "
            f"Pass {arg('sample_key')}."
        )
    comparison.data = data = preprocess_sample(cells, request.options)
    folds = []
    for fold_index in progress(range(fold.max() + 1), "Selecting"):
        train, test = design.take((fold != fold_index) & (fold >= 0)), design.take(fold == fold_index)
        selections = comparison.select_panels(train, (WILCOXON,) if design.donor is None else (WILCOXON, PSEUDOBULK))
        panels = {
            name: [
                (size, selection.columns[:size])
                for size in (sizes if selection.is_ranked else [len(selection.columns)])
            ]
            for name, selection in selections.items()
        }
        folds.append(Fold(train, test, panels, request.base))
    table = compute_forecast(
        data, get_reported_states(design, data.states)[0], folds, sensitivities, classifier, comparison.rng
    )
    display_names = DisplayNames(build_state_profiles(cells, data, request.source.is_gene), request.legend, names)
    return table.assign(
        state=table["state"].map(display_names.states),
        held_out="cells" if donors is None else "donors",
        reselected=comparison.reselect & table["panel"].isin([comparison.key, *BASELINES]),
    )


def _score_against_labels(
    comparison: PanelComparison,
    given: Labels,
    donors: np.ndarray | None,
    n_folds: int | None,
    model: BaseEstimator | None,
) -> pd.DataFrame:
    cells, design, seed = comparison.cells, comparison.cells.design, int(comparison.rng.integers(2**32))
    labels = np.where(design.is_target & (True if donors is None else donors >= 0), given.codes[cells.rows], -1)
    used = find_predictable_cells(labels, given.names, donors, n_folds, given.where)
    folds = split_label_folds(labels[used], None if donors is None else donors[used], n_folds, seed)
    # A selection may see neither the tested cells nor any other cell of their donors.
    unit = design.rows if donors is None else donors
    selections = [
        comparison.select_panels(design.take(~np.isin(unit, unit[used[test]])), (VARIABLE, WILCOXON, RANDOM))
        for _, test in progress(folds, "Selecting")
    ]
    model = ExtraTreesClassifier(100, random_state=seed) if model is None else model
    return compute_accuracies(comparison.values[used], labels[used], folds, selections, comparison.request.base, model)


def _parse_sizes(given: int | Iterable[int] | None, n_genes: int) -> list[int]:
    sizes = [max(n_genes // divisor, 1) for divisor in (4, 2, 1)] if given is None else as_list(given)
    for size in sizes or [0]:
        check_integer("sizes", size, 1)
    if max(sizes) > n_genes:
        raise ValueError(f"sizes goes up to {max(sizes)}, but the panel has {n_genes} genes. Select that many first.")
    return sorted(set(sizes))


def _parse_sensitivities(given: float | Iterable[float] | None, *, is_counts: bool) -> list[float]:
    fractions = list(SENSITIVITIES if is_counts else SENSITIVITIES[:1]) if given is None else as_list(given)
    for fraction in fractions or [0]:
        check_number("sensitivities", fraction, 1e-3, 1)
    if min(fractions) < 1 and not is_counts:
        raise ValueError("A less sensitive assay can only be forecast from counts, and normalize was False.")
    return sorted(set(map(float, fractions)), reverse=True)


def _locate_panels(
    panels: Mapping[str, Iterable[str]], names: GeneNames, taken: tuple[str, ...]
) -> dict[str, np.ndarray]:
    if not isinstance(panels, Mapping):
        raise TypeError(f"panels must be a dict such as {{'mine': ['CD3D', 'CD14']}}, not a {type(panels).__name__}.")
    every_name = [*taken, *panels]
    if clash := {name for name in every_name if every_name.count(name) > 1}:
        raise ValueError(f"Two panels would be named {listing(sorted(clash))}. Give yours another name.")
    located = {name: locate(names, genes, f"panels[{name!r}]") for name, genes in panels.items()}
    if empty := [name for name, columns in located.items() if not len(columns)]:
        raise ValueError(f"panels lists no genes under {listing(empty)}.")
    return located
