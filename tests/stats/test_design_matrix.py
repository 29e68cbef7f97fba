"""The design matrix against numpy's least squares on explicit columns."""

from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given
from numerical import CONFIG, build_design, seeded, seeds

from cfs_sc._request.covariates import Covariate, add_covariates
from cfs_sc._stats.comparison import compare_groups
from cfs_sc._stats.design_matrix import DesignMatrix, compute_donor_df
from cfs_sc._stats.pseudobulk import Pseudobulk


def draw_columns(rng, covariate_count):
    """Return blocks that each hold both groups, covariates, and the group column."""
    block, is_target = np.arange(24) % 3, np.arange(24) >= rng.integers(6, 18)
    return block, rng.normal(size=(24, covariate_count)) + is_target[:, None], is_target


@pytest.mark.parametrize("weight_columns", [1, 5])
@seeded
@given(seeds)
def test_the_fit_equals_weighted_least_squares(weight_columns, seed):
    rng = np.random.default_rng(seed)
    block, covariates, is_target = draw_columns(rng, seed % 4)
    responses, weights = rng.normal(size=(24, 5)), rng.uniform(0.1, 3, (24, weight_columns))
    matrix = DesignMatrix.from_columns(block, covariates, is_target)
    fit, explicit = matrix.fit(responses, weights), np.column_stack([np.eye(3)[block], covariates, is_target])
    assert matrix.residual_df == 24 - np.linalg.matrix_rank(explicit)
    for gene, root in enumerate(np.sqrt(np.broadcast_to(weights, responses.shape)).T):
        scaled = explicit * root[:, None]
        expected = np.linalg.lstsq(scaled, responses[:, gene] * root)[0]
        assert fit.coefficient[gene] == pytest.approx(expected[-1])
        assert fit.precision[gene % weight_columns] == pytest.approx(1 / np.linalg.inv(scaled.T @ scaled)[-1, -1])
        np.testing.assert_allclose(fit.residuals[:, gene], responses[:, gene] - explicit @ expected, atol=1e-9)
    assert matrix.compute_contrast(weights[:, :1]) @ responses[:, 0] == pytest.approx(fit.coefficient[0])


@seeded
@given(seeds)
def test_redundant_covariates_are_dropped_and_a_redundant_group_is_not_estimable(seed):
    block, covariates, is_target = draw_columns(rng := np.random.default_rng(seed), 2)
    redundant = np.column_stack([rng.normal(size=3)[block], covariates, covariates @ [2, -1] + 3, np.zeros(24)])
    assert DesignMatrix.from_columns(block, redundant, is_target).covariate_count == 2
    confounded = np.column_stack([covariates, covariates[:, 0] + block - 2 * is_target])
    assert DesignMatrix.from_columns(block, confounded, is_target) is None


@seeded
@given(seeds)
def test_the_comparison_is_invariant_to_a_covariates_scale_and_level_order(seed):
    rng, donor = np.random.default_rng(seed), np.repeat(np.arange(12), 20)
    design, values = build_design(donor >= 6, donor), rng.normal(size=(12, 30))[donor] + rng.normal(size=(240, 30))
    age, site = rng.uniform(20, 80, 12)[donor], np.array(list("abc"))[donor % 3]
    results = []
    # A permutation of the cells changes the order in which the levels first occur.
    for order, ages in ((np.arange(240), age), (rng.permutation(240), 2e9 - 3e7 * age)):
        covariates = [Covariate.from_values(column[order], "column") for column in (ages, site)]
        adjusted = add_covariates(design.take(order).reset_rows(), covariates, "covariates")
        results.append(compare_groups(Pseudobulk.with_squares(values[order], adjusted), 0, CONFIG))
    np.testing.assert_allclose(results[0].z, results[1].z, atol=1e-6)
    assert results[0].df == results[1].df == 12 - 2 - 3


def test_a_donor_level_covariate_costs_a_paired_design_no_degrees_of_freedom():
    design = build_design(np.arange(12) >= 6, np.arange(12) % 6)
    design = replace(design, covariate_level=design.donor % 2, covariate_table=np.array([[0.0], [1.0]]))
    matrix = DesignMatrix.from_design(design)
    assert (matrix.covariate_count, compute_donor_df(design, matrix)) == (0, 5)
