"""Counts, normalised and logged values, and values that cannot be used."""

import numpy as np
import pytest
import scanpy as sc
import scipy.sparse as sp

import cfs_sc as cfs
from cfs_sc._data.cells import load_cells
from cfs_sc._request.build import stored_request
from data_access.test_input_arrays import panel, select, with_matrix


def loaded(adata, **options):
    select(adata, **options)
    request, _, _ = stored_request(adata, "cfs")
    return load_cells(request)


def encoded(counts, target_sum, base):
    """Normalise to `target_sum` and log in `base`. None skips a step."""
    values = counts.toarray().astype(np.float64)
    if target_sum:
        values *= target_sum / values.sum(axis=1, keepdims=True)
    return np.log1p(values) / np.log(base) if base else values


def ambient_corrected(counts):
    result = counts.copy()
    result.data *= np.random.default_rng(0).uniform(0.6, 1, result.nnz).astype(np.float32)
    return result


def assert_normalized_like_scanpy(cells, counts, atol=1e-4):
    expected = sc.AnnData(counts.astype(np.float64))
    sc.pp.normalize_total(expected, target_sum=1e4)
    sc.pp.log1p(expected)
    np.testing.assert_allclose(cells.normalize().toarray(), expected.X.toarray(), atol=atol)


@pytest.fixture(scope="module")
def expected(_small):
    return panel(_small)


@pytest.mark.parametrize("normalize", ["auto", True])
def test_counts_are_normalised_as_scanpy_does(small, normalize):
    cells = loaded(small, normalize=normalize)
    assert cells.notes["input"] == "counts"
    assert_normalized_like_scanpy(cells, small.X)


@pytest.mark.parametrize("dtype", ["float32", "float64"])
@pytest.mark.parametrize(
    ("target_sum", "base"),
    [(1e4, np.e), (1e4, 2), (1e4, 10), (1e6, 2), (1, np.e), (613.5, np.e), (None, np.e), (None, 2), (None, 10)],
)
def test_logged_values_give_the_panel_of_the_counts(small, expected, target_sum, base, dtype):
    assert panel(with_matrix(small, sp.csr_matrix(encoded(small.X, target_sum, base).astype(dtype)))) == expected


@pytest.mark.parametrize(("target_sum", "base"), [(1e4, np.e), (1e6, 2), (1e4, 10), (None, np.e), (1e4, None)])
def test_half_precision_is_recognised(small, target_sum, base):
    cells = loaded(with_matrix(small, encoded(small.X, target_sum, base).astype(np.float16)))
    assert cells.notes["input"] == ("logged" if base else "normalised")
    assert_normalized_like_scanpy(cells, small.X, atol=0.03)


@pytest.mark.parametrize("target_sum", [1, 1e4, 1e6])
def test_normalised_values_give_the_panel_of_the_counts(small, expected, target_sum):
    assert panel(with_matrix(small, encoded(small.X, target_sum, None).astype(np.float32))) == expected


def test_the_log1p_mark_neither_helps_nor_misleads(small, expected):
    counts = small.X.copy()
    small.layers["counts"] = counts.copy()
    sc.pp.normalize_total(small)
    sc.pp.log1p(small)
    assert panel(small) == panel(small, layer="counts") == expected
    small.X = counts
    assert panel(small) == expected


@pytest.mark.parametrize("base", [None, np.e, 2, 10])
def test_fractional_counts_are_logged_once(small, base):
    counts = ambient_corrected(small.X)
    cells = loaded(with_matrix(small, encoded(counts, base and 1e4, base)))
    assert cells.notes["input"] == ("logged" if base else "fractional counts")
    assert_normalized_like_scanpy(cells, counts)


def test_shallow_fractional_counts_are_not_taken_for_logs(small):
    counts = small.X.copy()
    counts.data = np.random.default_rng(0).binomial(np.minimum(counts.data, 80).astype(int), 0.15).astype(np.float32)
    counts = ambient_corrected(counts)
    assert counts.max() < 25
    assert loaded(with_matrix(small, counts)).notes["input"] == "fractional counts"


def test_counts_with_shared_reads_keep_their_depth(small):
    small.X.data[::40] = 0.5
    np.testing.assert_allclose(loaded(small).matrix.sum(axis=1), small.X.sum(axis=1).A1)


def test_logged_counts_without_a_one_keep_their_depth(small):
    small.X.data += 2
    cells = loaded(with_matrix(small, small.X.log1p()))
    np.testing.assert_allclose(cells.matrix.sum(axis=1), small.X.sum(axis=1).A1)


@pytest.mark.parametrize(
    ("target_sum", "base", "dtype"),
    [(1e4, np.e, "float32"), (1e6, 2, "float64"), (None, 10, "float32"), (1e4, np.e, "float16")],
)
def test_real_logged_values_are_read_as_their_counts(real_task, target_sum, base, dtype):
    adata = real_task("covid")
    adata = adata[:: adata.n_obs // 400].copy()
    options = {"background_key": "background", "background": None}
    logged = loaded(with_matrix(adata, encoded(adata.X, target_sum, base).astype(dtype)), **options)
    counts = loaded(adata, **options)
    assert logged.notes["input"] == "logged"
    np.testing.assert_allclose(
        logged.matrix.sum(axis=1), counts.matrix.sum(axis=1), rtol=0.01 if dtype == "float16" else 1e-5
    )
    assert abs(logged.normalize() - counts.normalize()).max() < (0.03 if dtype == "float16" else 1e-4)


@pytest.mark.parametrize("logged", [False, True])
@pytest.mark.parametrize(("shallow", "deep"), [("target", "background"), ("background", "target")])
def test_the_deeper_group_is_thinned(small, shallow, deep, logged):
    counts, rows = small.X.toarray().astype(int), small.obs["background"].to_numpy() == (shallow == "background")
    counts[rows] = np.random.default_rng(0).binomial(counts[rows], 0.5)
    adata = with_matrix(small, encoded(sp.csr_matrix(counts), 1e4, np.e) if logged else counts)
    select(adata)
    notes = adata.uns["cfs"]["preprocessing"]
    assert notes[f"{shallow}_counts_kept"] == 1
    assert notes[f"{deep}_counts_kept"] == pytest.approx(0.5, abs=0.08)


def test_values_can_be_used_as_they_are(small):
    scaled = sc.pp.scale(encoded(small.X, 1e4, np.e)).astype(np.float32)
    adata = with_matrix(small, scaled)
    np.testing.assert_array_equal(loaded(adata, normalize=False).matrix.toarray(), scaled)
    assert adata.var["planted"][adata.var["cfs_selected"]].sum() >= 10


@pytest.mark.parametrize("normalize", ["auto", True])
def test_scaled_values_are_refused_even_with_raw_at_hand(small, normalize):
    adata = with_matrix(small, small.X.toarray() - 0.5)
    adata.raw = small
    with pytest.raises(ValueError, match=r"negative.*layer=.*adata\.raw\.to_adata\(\).*normalize=False"):
        select(adata, normalize=normalize)


@pytest.mark.parametrize("normalize", ["auto", False])
@pytest.mark.parametrize("convert", [np.array, sp.csr_matrix, sp.csc_array])
@pytest.mark.parametrize(("value", "kind"), [(np.nan, "NaN"), (np.inf, "infinite"), (-np.inf, "infinite")])
def test_nan_and_infinity_are_located(small, value, kind, convert, normalize):
    values = small.X.toarray()
    values[[17, 400, 599], [33, 2, 499]] = value
    with pytest.raises(ValueError, match=f"3 {kind} values.*'cell17'.*'gene33'"):
        select(with_matrix(small, convert(values)), normalize=normalize)


def test_nan_in_cells_that_are_left_out_does_no_harm(small):
    small.obs.loc[small.obs_names[:5], "condition"] = np.nan
    values = small.X.toarray()
    values[:5] = np.nan
    assert panel(with_matrix(small, values)) == panel(small)


@pytest.mark.parametrize("stored_zeros", [False, True])
@pytest.mark.parametrize("logged", [False, True])
def test_empty_cells_are_left_out_even_when_they_are_most(small, expected, logged, stored_zeros):
    adata = with_matrix(small, small.X.log1p() if logged else small.X)
    with pytest.warns(UserWarning, match="not unique"):
        adata = adata[np.repeat(np.arange(small.n_obs), 3)].copy()
    adata.X.data[np.repeat(np.arange(adata.n_obs) % 3 > 0, np.diff(adata.X.indptr))] = 0
    if not stored_zeros:
        adata.X.eliminate_zeros()
    assert panel(adata) == expected


def test_an_empty_group_or_matrix_is_refused(small):
    values = small.X.toarray()
    values[305:] = 0
    with pytest.raises(ValueError, match=r"target has 5 cells that are not empty.*20"):
        select(with_matrix(small, values))
    with pytest.raises(ValueError, match="0 cells that are not empty"):
        select(with_matrix(small, sp.csr_matrix(small.shape)))
    with pytest.raises(ValueError, match="constant"):
        select(with_matrix(small, np.ones(small.shape)))


@pytest.mark.parametrize(("normalize", "value"), [("auto", 0), ("auto", 3), (False, 0), (False, 0.1)])
def test_constant_genes_are_not_eligible(small, normalize, value):
    values = small.X.toarray()
    values[:, :7] = value
    scores = select(with_matrix(small, values), normalize=normalize, drop_technical=False, inplace=False)["cfs_score"]
    assert scores.iloc[:7].isna().all()
    assert scores.notna().sum() == (values.std(axis=0, dtype=float) > 1e-9).sum()


def rare_state_study(n_programmes):
    """Return a study whose last 15 genes mark 36 target cells, and those cells."""
    adata = cfs.datasets.simulate(4000, 6000, 300, n_programmes=n_programmes, depth=200)
    rng = np.random.default_rng(0)
    quiet = rng.poisson(0.002, (adata.n_obs, 15))
    rare = 6000 + rng.choice(4000, 36, replace=False)
    quiet[rare] = rng.poisson(4, (36, 15))
    return sc.AnnData(sp.hstack([adata.X, sp.csr_matrix(quiet)], format="csr"), obs=adata.obs), rare


def test_rare_features_of_another_type_draw_no_cells():
    adata, _ = rare_state_study(n_programmes=1)
    adata.var["feature_types"] = ["Gene Expression"] * 300 + ["CRISPR Guide Capture"] * 15
    without_guides = adata[:, :300].copy()
    assert loaded(adata, max_cells=800).rows.tolist() == loaded(without_guides, max_cells=800).rows.tolist()


def test_a_rare_state_is_found_outside_the_sample():
    adata, rare = rare_state_study(n_programmes=0)
    select(adata, max_cells=800)
    request, _, genes = stored_request(adata, "cfs")
    rows = load_cells(request).rows
    assert np.isin(rare, rows).all()
    assert len(rows) <= 900
    assert (genes >= 300).sum() >= 5


@pytest.mark.parametrize("largest", [1, 3, 20])
def test_values_that_cannot_be_counts_are_not_normalised_unasked(small, largest):
    small.X = largest * np.random.default_rng(0).random(small.shape, np.float32) ** 2
    small.X[small.obs["background"], :20] /= 2
    with pytest.raises(ValueError, match=r"do not look like counts.*normalize=False"):
        cfs.tl.select_genes(small, "background")
    cfs.tl.select_genes(small, "background", normalize=False)
    assert small.uns["cfs"]["preprocessing"]["input"] == "used as given"
