"""Pseudobulks: the summed values of each stratum in each state."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
import scipy.sparse as sp

from .._arrays.codes import combine_codes, find_first_indices
from .._arrays.moments import sum_powers
from .._request.design import Design

ALL = -1  # as a state, all cells. As a condition, all conditions of the target


def build_summing_matrix(
    group: np.ndarray, rows: np.ndarray, row_count: int, weights: np.ndarray | float = 1
) -> sp.csr_array:
    """Return the matrix that sums `rows` by their `group`."""
    values = np.broadcast_to(np.float32(weights), len(rows))
    # With int64 indices, a product would copy the other operand's indices to match.
    coordinates = group.astype(np.int32), rows.astype(np.int32)
    return sp.csr_array((values, coordinates), (group.max(initial=-1) + 1, row_count))


@dataclass(frozen=True)
class Pseudobulk:
    """One row for each unit: the cells that share a stratum and a state."""

    design: Design
    state: np.ndarray  # -1 for cells of no state
    cell_counts: np.ndarray  # the cells that were summed
    population_counts: np.ndarray  # the cells of the study that they represent
    sums: sp.csr_array | np.ndarray
    square_sums: np.ndarray | None = None  # for the variance between cells. Only `take` preserves them

    @classmethod
    def from_cells(cls, matrix: sp.csr_array, design: Design, state: np.ndarray, weights: np.ndarray) -> Pseudobulk:
        """Sum the rows of `design`. `weights` is the number of the study's cells that each row represents."""
        unit = design.encode_units(state)
        first, sums = find_first_indices(unit), build_summing_matrix(unit, design.rows, matrix.shape[0]) @ matrix
        return cls(design.take(first), state[first], np.bincount(unit), np.bincount(unit, weights), sums)

    @classmethod
    def from_strata(cls, design: Design, sums: np.ndarray, square_sums: np.ndarray) -> Pseudobulk:
        """Wrap dense sums that have a row for each stratum of `design`."""
        strata, cell_counts = design.take(find_first_indices(design.stratum)), np.bincount(design.stratum)
        return cls(strata, np.full(len(strata), ALL), cell_counts, cell_counts, sums, square_sums)

    @classmethod
    def with_squares(cls, values: sp.csr_array | np.ndarray, design: Design) -> Pseudobulk:
        """Sum the rows of `design`, and their squares, in each stratum."""
        return cls.from_strata(design, *sum_powers(values, design.stratum, np.ones(len(design)), design.rows))

    def take(self, keep: np.ndarray) -> Pseudobulk:
        """Return the units of the mask `keep`."""
        if keep.all():
            return self
        arrays = self.state, self.cell_counts, self.population_counts, self.sums
        state, cell_counts, population_counts, sums = (array[keep] for array in arrays)
        square_sums = None if self.square_sums is None else self.square_sums[keep]
        return Pseudobulk(self.design.take(keep), state, cell_counts, population_counts, sums, square_sums)

    def select_state(self, state: int, reference_state: int | None = None) -> Pseudobulk:
        """Return one dense row for each stratum. The background's cells are those of any `reference_state`."""
        if state == ALL:
            return self._pool_units(self.design.stratum, np.full(len(self.state), ALL))
        background_state = state if reference_state is None else reference_state
        units = self.take(self.state == np.where(self.design.is_target, state, background_state))
        return replace(units, sums=densify(units.sums).astype(np.float32, copy=False))

    @cached_property
    def group_profiles(self) -> Pseudobulk:
        """The pooled samples: one dense row for each state in each group."""
        return self._pool_units(combine_codes(self.state + 1, self.design.is_target), self.state)

    def _pool_units(self, group: np.ndarray, state: np.ndarray) -> Pseudobulk:
        """Sum the units of each `group` into a dense row."""
        first = find_first_indices(group)
        cell_counts, population_counts = (
            np.bincount(group, self.cell_counts),
            np.bincount(group, self.population_counts),
        )
        # Sampling is even over donors and cell types, so each unit is reweighted to its proportion in the study.
        weights = self.population_counts / self.cell_counts * (cell_counts / population_counts)[group]
        sums = build_summing_matrix(group, np.arange(len(group)), len(group), weights) @ self.sums
        return Pseudobulk(self.design.take(first), state[first], cell_counts, population_counts, densify(sums))


def densify(values: sp.csr_array | np.ndarray) -> np.ndarray:
    """Return `values` as a dense array."""
    return values if isinstance(values, np.ndarray) else values.toarray()


def is_in_comparison(design: Design, condition: int) -> np.ndarray:
    """Mark the background and `condition`, which may be `ALL`."""
    return ~design.is_target | (design.condition == condition) | (condition == ALL)
