"""What the network learns from: the cells' values in some genes, their labels, and their weights."""

from dataclasses import dataclass, replace

import numpy as np
import scipy.sparse as sp

from .._arrays.codes import combine_codes
from .._arrays.moments import compute_moments
from .._arrays.ranking import rank_genes
from .._arrays.sparse import take_columns
from .._config import MIN_CELL_COUNT
from .._model.features import Outputs
from .._preprocessing.preprocess import PreprocessedData
from .._preprocessing.states import get_reported_states
from .donor_effects import DonorCorrection, estimate_donor_correction
from .objective import Objective


@dataclass(frozen=True)
class TrainingSet:
    """One row for each cell, one column for each gene."""

    genes: np.ndarray  # columns of the study's matrix
    values: sp.csr_array  # depth-matched counts, or the values as given
    noise_sd: float | None  # of the noise on values that are not counts
    correction: DonorCorrection
    sampling_weights: np.ndarray
    state_codes: np.ndarray  # per state of the network: its reported state
    labels: Outputs  # per cell: a class, or the programs' scores
    label_weights: Outputs  # per cell: its weight in the loss of each head
    widths: Outputs

    def take_columns(self, columns: np.ndarray) -> TrainingSet:
        """Return the training set of some of the columns."""
        correction = self.correction._replace(table=self.correction.table[:, columns])
        return replace(
            self, genes=self.genes[columns], values=take_columns(self.values, columns), correction=correction
        )


def build_training_set(data: PreprocessedData, genes: np.ndarray, objective: Objective | None) -> TrainingSet:
    """Label the cells with their state and, given the `objective` of a contrast, with all that it describes."""
    design, is_counts = data.design, data.counts is not None
    values = take_columns(data.values if data.counts is None else data.counts, genes)
    state_codes, state = encode_states(data)
    condition, scores, subtype = np.zeros(len(design), int), np.zeros((len(design), 0)), np.zeros(len(design), int)
    if objective is not None:
        condition, scores = design.condition, objective.programs.compute_scores(data, design)
        subtype = objective.programs.assign_subtypes(scores, objective.subtype_centers)

    # Each condition of each state is drawn equally often, unless it has few cells.
    unit = combine_codes(state + 1, condition)
    weights = design.weights / (np.bincount(unit, design.weights)[unit] + MIN_CELL_COUNT / len(design))
    weights /= weights.sum()
    label_weights = (state >= 0, _balance_groups(data.states.shared, condition > 0, weights), *[condition > 0] * 2)
    return TrainingSet(
        genes=genes,
        values=values,
        noise_sd=None if is_counts else data.config.value_noise * data.ridge**0.5,
        correction=estimate_donor_correction(
            data, values, genes, None if objective is None else objective.mean_differences
        ),
        sampling_weights=weights,
        state_codes=state_codes,
        labels=Outputs(np.maximum(state, 0), condition, scores, subtype),
        label_weights=Outputs(*(part / (weights @ part or 1) for part in label_weights)),
        widths=Outputs(len(state_codes), int(condition.max()) + 1, scores.shape[1], int(subtype.max()) + 1),
    )


def encode_states(data: PreprocessedData) -> tuple[np.ndarray, np.ndarray]:
    """Return the reported states that have enough cells to learn, and each cell's index among them, or -1."""
    state = get_reported_states(data.design, data.states)[0]
    sizes = np.bincount(state[state >= 0])
    codes = np.flatnonzero(sizes >= min(data.config.min_pseudobulk_cells, int(sizes.max())))
    return codes, np.where(np.isin(state, codes), np.searchsorted(codes, state), -1)


def reduce_base(
    values: sp.csr_array | sp.csc_array, base: np.ndarray, rows: np.ndarray, label: np.ndarray, count: int
) -> np.ndarray:
    """Keep the `count` base genes that differ most between the classes `label` of the cells `rows`."""
    if len(base) <= count:
        return base
    sizes, means = np.bincount(label), compute_moments(values[:, base].tocsr(), label, rows=rows).mean
    between_variance = (sizes / (sizes + MIN_CELL_COUNT)) @ np.square(means - sizes @ means / sizes.sum())
    return base[np.sort(rank_genes(between_variance, np.ones(len(base), bool), count))]


def _balance_groups(state: np.ndarray, is_target: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """Give both groups the same weight in each state, so that the state says nothing about the condition."""
    group = is_target.astype(int)
    mass = np.bincount(2 * state + group, weights, 2 * state.max() + 2).reshape(-1, 2)
    return mass.min(axis=1)[state] / mass[state, group]
