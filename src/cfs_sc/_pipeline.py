"""From a checked request to its result: one selection, or one model."""

from contextlib import nullcontext
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np

from ._arrays.blas import limit_blas_threads
from ._config import ModelConfig
from ._data.cells import CellSample, load_cells
from ._data.torch_import import preload_torch
from ._evaluation.explained import compute_validation_curve, find_plateau_size
from ._model.panel_model import PanelModel
from ._preprocessing.preprocess import PreprocessedData, preprocess_cells
from ._reporting.diagnostics import report_depth_matching, warn_about_pvalue
from ._reporting.tables import DisplayNames
from ._request.design import Design
from ._request.names import GeneNames
from ._request.request import Request
from ._selection.eligibility import apply_gene_limits, check_panel_size, find_genes_without_probe
from ._selection.objective import GeneConstraints, build_objective
from ._selection.panel import Panel, create_trainer, load_device, plan_slots, reduce_model_base, select_panel
from ._selection.slots import Slots
from ._settings import Options
from ._stats.permutation import compute_contrast_pvalue
from ._stats.state_profiles import StateProfiles, build_state_profiles

if TYPE_CHECKING:
    from ._selection.training import PanelTrainer


@dataclass(frozen=True)
class Result:
    """A panel, with all that is reported about it."""

    cells: CellSample
    data: PreprocessedData
    profiles: StateProfiles
    panel: Panel
    ranks: np.ndarray  # per gene: NaN outside the panel
    scores: np.ndarray  # per gene: NaN where it was not eligible
    pvalue: float
    curve: np.ndarray
    plateau_size: int
    genes_without_probe: np.ndarray  # the strong ones, best first
    notes: dict[str, Any]


@limit_blas_threads()
def run_selection(request: Request) -> Result:
    """Scan the matrix, preprocess a sample, test for a contrast, and select the panel."""
    options = request.options
    if options.device.startswith("cuda"):
        load_device(options.device)  # fail before any reading
    check_panel_size(request, request.choosable & request.has_probe)
    test_rng, selection_rng, validation_rng = np.random.default_rng([options.seed, 2]).spawn(3)

    cells = load_cells(request, sum_all=True)
    with preload_torch() if options.training.steps else nullcontext():
        data = preprocess_sample(cells, options)
        profiles = build_state_profiles(cells, data, request.source.is_gene)
        is_within_limits = apply_gene_limits(request, cells, data, profiles)
        constraints = _build_constraints(request, is_within_limits & request.has_probe)
        check_panel_size(request, constraints.eligible)
        pvalue = compute_contrast_pvalue(data, test_rng)
        slots = plan_slots(data.design, constraints, options)
        curve = compute_validation_curve(data, constraints, slots, validation_rng)
    panel = select_panel(data, constraints, options, selection_rng)
    warn_about_pvalue(pvalue, request.design, data.design, options.config)

    ranks = np.full(len(is_within_limits), np.nan)
    ranks[panel.genes] = np.arange(options.n_genes)
    contrast_genes = panel.genes[panel.path.roles == "contrast"]
    return Result(
        cells=cells,
        data=data,
        profiles=profiles,
        panel=panel,
        ranks=ranks,
        scores=np.where(constraints.eligible | np.isfinite(ranks), panel.objective.scores, np.nan),
        pvalue=pvalue,
        curve=curve,
        plateau_size=find_plateau_size(curve, len(request.included), options.config),
        genes_without_probe=find_genes_without_probe(
            request, panel.objective.salience, contrast_genes, is_within_limits
        ),
        notes=cells.notes | report_depth_matching(data) | {"n_summed": int(profiles.by_state.cell_counts.sum())},
    )


def fit_selected_model(request: Request, result: Result, names: GeneNames) -> tuple[PanelModel | None, str]:
    """Return the model of a selection, or `None` with ``steps=0``, and the device that trained it."""
    options, panel, trainer = request.options, result.panel, result.panel.trainer
    if not options.training.steps:
        return None, "cpu"
    if trainer is None:
        genes = np.append(panel.genes, reduce_model_base(result.data, request.base))
        trainer = create_trainer(result.data, genes, panel.objective, options, np.random.default_rng([options.seed, 6]))
    return _train_model(trainer, DisplayNames(result.profiles, request.legend, names)), str(trainer.device)


@limit_blas_threads()
def run_fit(request: Request, names: GeneNames, *, has_contrast: bool) -> PanelModel:
    """Scan the matrix, preprocess a sample, and train a model on the included genes."""
    options, rng = request.options, np.random.default_rng([request.options.seed, 6])
    cells = load_cells(request)
    data, objective = preprocess_sample(cells, options), None
    if has_contrast:
        constraints = _build_constraints(request, np.zeros_like(request.choosable))
        objective = build_objective(data, data.design, constraints, Slots(options.n_genes, options.n_genes, 0), rng)
    display_names = DisplayNames(build_state_profiles(cells, data, request.source.is_gene), request.legend, names)
    return _train_model(create_trainer(data, request.included, objective, options, rng), display_names)


def _train_model(trainer: PanelTrainer, display_names: DisplayNames) -> PanelModel:
    training_set, names = trainer.training_set, display_names.names
    condition_count = training_set.widths.condition
    return PanelModel(
        genes=list(map(str, names.index[training_set.genes])),
        symbols=names.symbols[training_set.genes].tolist(),
        ensembl_ids=names.ensembl_ids[training_set.genes].tolist(),
        # A cluster of rare cells alone has no profile to be named after.
        states=[display_names.states.get(code, f"state ({code + 1})") for code in training_set.state_codes.tolist()],
        conditions=[display_names.conditions[code] for code in range(condition_count) if condition_count > 1],
        _readout=trainer.train_readout(),
    )


def preprocess_sample(cells: CellSample, options: Options) -> PreprocessedData:
    """Preprocess the whole sample, as a selection with these `options` does."""
    return _preprocess_rows(cells, cells.design, np.random.default_rng([options.seed, 1]), options.config)


@limit_blas_threads()
def reselect_genes(request: Request, cells: CellSample, design: Design, rng: np.random.Generator) -> np.ndarray:
    """Repeat a stored selection on the cells of `design`, and return the panel's columns."""
    data = _preprocess_rows(cells, design, rng, request.options.config)
    return select_panel(data, _build_constraints(request, request.choosable), request.options, rng).genes


def _preprocess_rows(
    cells: CellSample, design: Design, rng: np.random.Generator, config: ModelConfig
) -> PreprocessedData:
    matrix = cells.matrix if len(design) == len(cells.design) else cells.matrix[design.rows]
    return preprocess_cells(
        matrix, design.reset_rows(), cells.signal, cells.is_hemoglobin, rng, config, is_counts=cells.is_counts
    )


def _build_constraints(request: Request, eligible: np.ndarray) -> GeneConstraints:
    return GeneConstraints(eligible, request.is_donor_specific, request.base, request.included)
