"""The design matrix and its weighted least-squares fit, for the selection, the effects and the permutation test."""

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np
import scipy.sparse as sp

from .._arrays.codes import combine_codes, find_first_indices
from .._request.design import Design

# A column is linearly dependent if the preceding columns leave less than this fraction of its norm.
RANK_TOLERANCE = 1e-6


class LinearFit(NamedTuple):
    """A fit for each column of the responses."""

    coefficient: np.ndarray  # of the group column: target minus background
    precision: np.ndarray  # the inverse of its variance, if the weights are inverse variances
    residuals: np.ndarray  # rows x responses


@dataclass(frozen=True)
class DesignMatrix:
    """An intercept for each block, covariate columns, and the group column.

    The intercepts are absorbed by centering within blocks, so that many paired donors cost no more than one.
    Weights are ``rows x 1`` or, where each response has its own, ``rows x responses``.
    """

    block: np.ndarray  # per row, from 0
    covariates: np.ndarray  # rows x columns, linearly independent of each other and of the blocks
    is_target: np.ndarray

    @classmethod
    def from_columns(cls, block: np.ndarray, covariates: np.ndarray, is_target: np.ndarray) -> DesignMatrix | None:
        """Drop the redundant covariate columns. Return `None` if the group column is redundant too."""
        if not len(block):
            return None
        columns = np.column_stack([covariates, is_target]).astype(float)
        centered = cls(block, covariates, is_target).center_blocks(columns, np.ones((len(block), 1)))
        basis, is_independent = np.zeros((len(block), 0)), False
        for column, norm in zip(centered.T, np.linalg.norm(columns, axis=0), strict=True):
            residual = column - basis @ (basis.T @ column)
            if is_independent := np.linalg.norm(residual) > RANK_TOLERANCE * norm:
                basis = np.column_stack([basis, residual / np.linalg.norm(residual)])
        # The orthonormal basis spans the same model, and keeps a float32 fit well conditioned.
        return cls(block, basis[:, :-1], is_target) if is_independent else None

    @classmethod
    def from_design(cls, design: Design) -> DesignMatrix | None:
        """Build the matrix for the rows of `design`. Return `None` if the groups are not estimable."""
        return cls.from_columns(encode_blocks(design), design.covariates, design.is_target)

    @property
    def covariate_count(self) -> int:
        """The number of covariate columns that are not redundant."""
        return self.covariates.shape[1]

    @property
    def residual_df(self) -> int:
        """The number of rows minus the rank."""
        return len(self.block) - (int(self.block.max()) + 1) - self.covariate_count - 1

    @cached_property
    def block_indicators(self) -> sp.csr_array:
        """The indicator of each block, blocks x rows."""
        row_count = len(self.block)
        return sp.csr_array((np.ones(row_count, np.float32), (self.block, np.arange(row_count))))

    def center_blocks(self, values: np.ndarray, weights: np.ndarray) -> np.ndarray:
        """Subtract each block's weighted mean."""
        means = self.block_indicators @ (weights * values) / (self.block_indicators @ weights)
        return values - means[self.block]

    def residualize(self, values: np.ndarray, weights: np.ndarray) -> np.ndarray:
        """Return the residuals of the reduced model, which has the blocks and the covariates only."""
        basis: list[np.ndarray] = []
        for column in (*self.covariates.T[:, :, None].astype(weights.dtype), values):
            residuals = self.center_blocks(column, weights)
            for vector in basis:
                residuals = residuals - vector * _regress_on_vector(residuals, vector, weights)[0]
            basis.append(residuals)
        return residuals

    def fit(self, responses: np.ndarray, weights: np.ndarray) -> LinearFit:
        """Fit each column of `responses` by weighted least squares, through the Frisch-Waugh-Lovell theorem."""
        group, residuals = self._residualize_group(weights), self.residualize(responses, weights)
        coefficient, precision = _regress_on_vector(residuals, group, weights)
        residuals -= group * coefficient
        return LinearFit(coefficient, precision, residuals)

    def compute_contrast(self, weights: np.ndarray) -> np.ndarray:
        """Return the vector whose product with a response is the group coefficient, for ``rows x 1`` weights."""
        group = self._residualize_group(weights)
        return (weights * group / (weights * group**2).sum())[:, 0]

    def _residualize_group(self, weights: np.ndarray) -> np.ndarray:
        return self.residualize(self.is_target[:, None].astype(weights.dtype), weights)


def _regress_on_vector(values: np.ndarray, vector: np.ndarray, weights: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return the slope through the origin of each column of `values`, and its precision."""
    weighted = weights * vector
    precision = np.einsum("rg,rg->g", weighted, vector) + 1e-30
    return np.einsum("rg,rg->g", weighted, values) / precision, precision


def encode_blocks(design: Design) -> np.ndarray:
    """Return each row's block: its batch and, if the donor is paired within that batch, its donor."""
    if design.donor is None:
        return combine_codes(design.batch)
    is_paired = design.is_in_both_groups(combine_codes(design.batch, design.donor))
    return combine_codes(design.batch, np.where(is_paired, design.donor + 1, 0))


def is_estimable(design: Design) -> bool:
    """Return whether the group effect can be separated from the blocks and the covariates in these cells."""
    return DesignMatrix.from_design(design.take(find_first_indices(design.stratum))) is not None


def compute_donor_df(design: Design, matrix: DesignMatrix) -> float:
    """Return the degrees of freedom between donors, who may have a row in each batch. Infinite without donors."""
    if design.donor is None:
        return np.inf
    is_paired = design.is_in_both_groups(design.donor)
    parameter_count = 1 + len(np.unique(design.donor[is_paired])) + (not is_paired.all()) + matrix.covariate_count
    return max(min(matrix.residual_df, design.sample.max() + 1 - parameter_count), 0)
