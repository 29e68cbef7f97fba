"""Select a panel from preprocessed cells: the greedy search gives the start, and the gates decide."""

from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any

import numpy as np

from .._arrays.codes import combine_codes
from .._arrays.ranking import rank_genes
from .._data.torch_import import import_torch
from .._model.features import Outputs
from .._preprocessing.preprocess import PreprocessedData
from .._request.design import Design
from .._settings import Options, Training
from .candidates import list_candidates
from .forward import SelectionPath, select_forward
from .history import History, create_empty_history
from .objective import GeneConstraints, Objective, build_objective
from .slots import Slots
from .training_set import build_training_set, reduce_base

if TYPE_CHECKING:
    from .training import PanelTrainer


@dataclass(frozen=True)
class Panel:
    """The selected genes, the objective that ranked them, and any network that was trained with them."""

    objective: Objective
    path: SelectionPath
    history: History
    changed_count: int = 0  # the genes that the gates brought in
    trainer: PanelTrainer | None = None  # its network reads the panel and then the base

    @property
    def genes(self) -> np.ndarray:
        """The panel's columns in the matrix, in rank order."""
        return self.objective.genes[self.path.candidates]


def plan_slots(design: Design, constraints: GeneConstraints, options: Options) -> Slots:
    """Return the slots of the requested panel. Without cell types, the first ones all go to the contrast."""
    included_count = len(constraints.included)
    first_context_slot = included_count + options.config.contrast_only_slots if design.cell_type is None else 0
    return Slots(options.n_genes, included_count, options.n_context, first_context_slot)


def select_panel(
    data: PreprocessedData, constraints: GeneConstraints, options: Options, rng: np.random.Generator
) -> Panel:
    """Build the objective on all cells of `data`, and select the panel with `options.method`."""
    slots, seed = plan_slots(data.design, constraints, options), rng.integers(2**63)
    objective = build_objective(data, data.design, constraints, slots, np.random.default_rng(seed))
    if not options.training.steps or slots.gene_count == slots.included_count:
        return Panel(objective, select_forward(objective, slots), create_empty_history())
    base = reduce_model_base(data, constraints.base)
    if options.method == "salient":
        return _select_with_gates(data, objective, slots, base, options, rng)

    genes, history = _train_paper_method(data, constraints._replace(base=base), objective.salience, options, rng)
    # The trained genes become the leading candidates, so that the search can rank them.
    constraints = constraints._replace(included=genes)
    objective = build_objective(data, data.design, constraints, slots, np.random.default_rng(seed))
    path = select_forward(objective, slots._replace(context_count=0), np.isin(objective.genes, genes))
    return Panel(objective, path, history, slots.gene_count - slots.included_count)


def reduce_model_base(data: PreprocessedData, base: np.ndarray) -> np.ndarray:
    """Return the base genes that a network reads."""
    label = combine_codes(data.states.shared, data.states.novel + 1, data.design.is_target)
    return reduce_base(data.values, base, data.design.rows, label, data.config.max_model_base_genes)


def create_trainer(
    data: PreprocessedData, genes: np.ndarray, objective: Objective | None, options: Options, rng: np.random.Generator
) -> PanelTrainer:
    """Return an untrained network on `genes`. The settings of a paper's method apply only to its own networks."""
    device = load_device(options.device)
    from .training import PanelTrainer

    settings = options.training if options.method == "salient" else Training()
    return PanelTrainer(build_training_set(data, genes, objective), settings, options.config, rng, device)


def load_device(name: str) -> Any:
    """Import torch, which only training needs, and return the device."""
    import_torch()
    from .device import resolve_device

    return resolve_device(name)


def _select_with_gates(
    data: PreprocessedData,
    objective: Objective,
    slots: Slots,
    base: np.ndarray,
    options: Options,
    rng: np.random.Generator,
) -> Panel:
    """Train the gates from the greedy panel, and rank the genes that they keep."""
    config, start = options.config, select_forward(objective, slots)
    candidates = list_candidates(data, objective, slots, start, options.training.n_candidates)
    genes = np.concatenate([base, objective.genes[: slots.included_count], objective.genes[candidates.indices]])
    has_contrast = candidates.is_context is None or not candidates.is_context.all()
    head_weights = Outputs(
        state=float(slots.has_context),
        condition=has_contrast * config.gate_condition_weight,
        program=has_contrast * objective.program_term.weights,
        subtype=has_contrast * config.gate_subtype_weight * float(objective.subtype_term.weights.sum()),
    )
    trainer = create_trainer(data, genes, objective, options, rng)
    selected, history = trainer.train_gates(candidates, head_weights)

    # The fold weights guide only the selection. The ranks follow the unweighted gains.
    indices = np.arange(len(objective.genes))
    ranked_objective = replace(objective, fold_weights=np.ones(len(indices)))
    if candidates.is_context is not None:
        # Each gene keeps the role of the slots that it competed for.
        is_context = np.isin(indices, candidates.indices[candidates.is_context])
        is_changed, evidence = objective.is_changed & ~is_context, objective.evidence * ~is_context
        ranked_objective = replace(ranked_objective, is_marker=is_context, is_changed=is_changed, evidence=evidence)
    path = select_forward(ranked_objective, slots, np.isin(indices, candidates.indices[selected]))
    trainer.keep_genes(np.append(objective.genes[path.candidates], base))
    return Panel(objective, path, history, int((~candidates.in_start[selected]).sum()), trainer)


def _train_paper_method(
    data: PreprocessedData,
    constraints: GeneConstraints,
    salience: np.ndarray,
    options: Options,
    rng: np.random.Generator,
) -> tuple[np.ndarray, History]:
    device = load_device(options.device)
    from .paper import fit_paper

    training, base = options.training, constraints.base
    fixed, size = np.append(base, constraints.included), len(base) + options.n_genes
    candidate_count = training.n_candidates and max(training.n_candidates, 2 * options.n_genes)
    ranked = rank_genes(salience * ~constraints.is_donor_specific, constraints.eligible, candidate_count)
    candidates = np.concatenate([fixed, ranked[~np.isin(ranked, fixed)]])
    fit = fit_paper(
        options.method, data.values, data.design, candidates, len(fixed), size, training, options.config, rng, device
    )
    return fit.genes[len(base) :], fit.history
