"""Which cells are compared, and the weight of each."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np

from .._arrays.codes import combine_codes
from .._config import MIN_CELL_COUNT
from .._messages import listing

PER_CELL_FIELDS = ("rows", "condition", "batch", "donor", "cell_type", "covariate_level")


class Legend(NamedTuple):
    """The user's labels for a design's codes. A list is empty where that column was not given."""

    background: list[str]
    target: list[str]
    donors: list[str]
    batches: list[str]
    cell_types: list[str]

    def describe_cells(self, design: Design, mask: np.ndarray) -> str:
        """Describe the cells of `mask` by the first column that separates them from the others."""
        conditions = [" or ".join(self.background), *self.target]
        for kind, codes, names in (
            ("group", design.condition, conditions),
            ("batch", design.batch, self.batches),
            ("donor", design.donor, self.donors),
        ):
            if codes is not None and names and not np.isin(codes[~mask], present := np.unique(codes[mask])).any():
                return f"{kind} {listing((names[code] for code in present), 5)}"
        labels = listing(conditions[code] for code in np.unique(design.condition[mask]))
        return f"{mask.sum():,} cells of group {labels}"


@dataclass(frozen=True)
class Design:
    """The cells of a contrast: their rows in the matrix, ascending, and the annotations of each."""

    rows: np.ndarray
    condition: np.ndarray  # 0 for the background, and from 1 for the target
    batch: np.ndarray
    donor: np.ndarray | None = None
    cell_type: np.ndarray | None = None  # -1 for a cell without a label
    covariate_level: np.ndarray | None = None  # the cell's row in `covariate_table`
    covariate_table: np.ndarray | None = None  # distinct combinations of covariate values x encoded columns

    def __len__(self) -> int:
        return len(self.rows)

    def take(self, keep: np.ndarray) -> Design:
        """Return the design of a subset of the cells."""
        columns = {name: getattr(self, name) for name in PER_CELL_FIELDS}
        return replace(self, **{name: column[keep] for name, column in columns.items() if column is not None})

    def reset_rows(self) -> Design:
        """Return the design for a matrix that holds only these cells."""
        return replace(self, rows=np.arange(len(self)))

    def keep_shared_batches(self) -> Design:
        """Keep the cells whose batch holds both groups."""
        return self.take(self.is_comparable)

    def is_in_both_groups(self, codes: np.ndarray) -> np.ndarray:
        """Mark the cells whose code occurs in the target and in the background. For donors, this is the pairing."""
        return np.isin(codes, np.intersect1d(codes[self.is_target], codes[~self.is_target]))

    def encode_donors(self, mask: np.ndarray) -> np.ndarray:
        """Return codes from 0 for the donors of the cells of `mask`, all 0 without donors."""
        return np.zeros(mask.sum(), int) if self.donor is None else combine_codes(self.donor[mask])

    def encode_units(self, state: np.ndarray | None) -> np.ndarray:
        """Give one code to the cells that share a stratum and a `state`, which may be -1."""
        return self.stratum if state is None else combine_codes(self.stratum, state + 1)

    @property
    def covariates(self) -> np.ndarray:
        """The encoded covariates, cells x columns."""
        if self.covariate_table is None:
            return np.zeros((len(self), 0))
        return self.covariate_table[self.covariate_level]

    @cached_property
    def is_target(self) -> np.ndarray:
        """Mark the cells of any condition but the background."""
        return self.condition > 0

    @cached_property
    def donor_counts(self) -> list[int]:
        """The numbers of donors in the target and in the background: 1 without donors."""
        return [int(self.encode_donors(mask).max(initial=-1)) + 1 for mask in (self.is_target, ~self.is_target)]

    @property
    def min_donor_count(self) -> int:
        """The number of donors in the group that has fewer."""
        return min(self.donor_counts)

    @cached_property
    def sample(self) -> np.ndarray:
        """One code for the cells that share a condition and a donor."""
        return combine_codes(self.condition, *([] if self.donor is None else [self.donor]))

    @cached_property
    def stratum(self) -> np.ndarray:
        """One code for the cells that share a sample, a batch and covariates, and so a row of the design matrix."""
        return combine_codes(self.sample, self.batch, *([] if self.covariate_level is None else [self.covariate_level]))

    @cached_property
    def is_comparable(self) -> np.ndarray:
        """Mark the cells whose batch holds both groups."""
        return self.is_in_both_groups(self.batch)

    @cached_property
    def weights(self) -> np.ndarray:
        """Cell weights with which each group sums to 1, samples count equally, and the groups' batches match."""
        # A sample with a handful of cells would otherwise turn each of them into an outlier.
        weights = 1 / np.maximum(np.bincount(self.sample), MIN_CELL_COUNT)[self.sample]
        batch, group = combine_codes(self.batch), self.is_target.astype(int)
        mass = np.bincount(2 * batch + group, weights, 2 * batch.max() + 2).reshape(-1, 2)
        batch_weights = mass.prod(axis=1) / mass.sum(axis=1)
        return weights * (batch_weights / batch_weights.sum())[batch] / mass[batch, group]

    @cached_property
    def sampling_variance(self) -> float:
        """The variance of a difference between the groups' means, for a value of variance 1."""
        return float(self.weights @ self.weights)

    @property
    def is_large_enough(self) -> bool:
        """Whether each group has at least `MIN_CELL_COUNT` cells."""
        return bool(min(self.is_target.sum(), (~self.is_target).sum()) >= MIN_CELL_COUNT)

    def check_sizes(self, stage: str = "") -> None:
        """Raise a ValueError for a group with fewer than `MIN_CELL_COUNT` cells."""
        for name, size in (("target", self.is_target.sum()), ("background", (~self.is_target).sum())):
            if size < MIN_CELL_COUNT:
                raise ValueError(
                    f"The {name} has {size} cells{stage}, and at least {MIN_CELL_COUNT} are needed. "
                    "Check the values that mark the background and the target."
                )
