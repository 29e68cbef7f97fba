"""Every array type gives the same panel. The other tests of input use this file's `select` and `panel`."""

import warnings

import anndata as ad
import numpy as np
import pytest
import scipy.sparse as sp

import cfs_sc as cfs

QUICK = {"background_key": "condition", "background": "healthy", "training": cfs.Training(steps=0)}


def select(adata, **options):
    # Many inputs here are too small or too mangled to show a contrast, and that is not what they test.
    with warnings.catch_warnings(action="ignore", category=cfs.NoContrastWarning):
        return cfs.tl.select_genes(adata, **QUICK | options)


def panel(adata, **options):
    """Return the chosen columns in rank order, writing nothing."""
    rank = select(adata, inplace=False, **options)["cfs_rank"].to_numpy()
    return np.argsort(rank)[: np.isfinite(rank).sum()].tolist()


def with_matrix(adata, matrix):
    return ad.AnnData(matrix, obs=adata.obs.copy(), var=adata.var.copy())


def unsorted(dense):
    flipped = sp.csr_matrix(dense[:, ::-1])
    return sp.csr_matrix((flipped.data, dense.shape[1] - 1 - flipped.indices, flipped.indptr), dense.shape)


def duplicated(dense, cls=sp.csr_matrix):
    whole = cls(dense)
    half = whole.data // 2
    data = np.column_stack([half, whole.data - half]).ravel()
    return cls((data, np.repeat(whole.indices, 2), 2 * whole.indptr), dense.shape)


def index_types(dense, indptr, indices, cls=sp.csr_matrix):
    matrix = cls(dense)
    matrix.indptr, matrix.indices = matrix.indptr.astype(indptr), matrix.indices.astype(indices)
    return matrix


def read_only(dense):
    matrix = sp.csr_matrix(dense)
    for array in (matrix.data, matrix.indices, matrix.indptr):
        array.flags.writeable = False
    return matrix


FORMATS = {
    "dense": np.array,
    "fortran": np.asfortranarray,
    "csr_matrix": sp.csr_matrix,
    "csr_array": sp.csr_array,
    "csc_matrix": sp.csc_matrix,
    "csc_array": sp.csc_array,
    "unsorted": unsorted,
    "duplicated": duplicated,
    "duplicated_csc": lambda dense: duplicated(dense, sp.csc_array),
    "long_indptr": lambda dense: index_types(dense, np.int64, np.int32),
    "long_indptr_csc": lambda dense: index_types(dense, np.int64, np.int32, sp.csc_matrix),
    "long_indices": lambda dense: index_types(dense, np.int64, np.int64),
    "read_only": read_only,
}
DTYPES = ["uint8", "int16", "uint32", "int64", "uint64", "float64"]
CASES = [(name, "float32") for name in FORMATS] + [("dense", "float16")]
CASES += [(name, dtype) for name in ("dense", "csr_array", "duplicated_csc") for dtype in DTYPES]


def stored_bytes(matrix):
    arrays = (matrix.data, matrix.indices, matrix.indptr) if sp.issparse(matrix) else (matrix,)
    return [(array.dtype, array.tobytes()) for array in arrays]


@pytest.fixture(scope="module")
def counts(_small):
    """Counts that every type can hold, and their panel."""
    dense = np.minimum(_small.X.toarray(), 255)
    return dense, panel(with_matrix(_small, sp.csr_matrix(dense)))


@pytest.fixture(params=CASES, ids="-".join)
def matrix(request, counts):
    name, dtype = request.param
    return FORMATS[name](counts[0].astype(dtype))


def test_any_array_gives_the_same_panel_and_is_left_alone(small, counts, matrix):
    adata = with_matrix(small, matrix)
    before = stored_bytes(adata.X)
    assert panel(adata) == counts[1]
    assert stored_bytes(adata.X) == before


@pytest.mark.parametrize("name", ["dense", "csc_array", "unsorted"])
def test_a_layer_is_read_instead_of_x(small, counts, name):
    adata = with_matrix(small, np.full(small.shape, np.nan, np.float32))
    adata.layers["counts"] = FORMATS[name](counts[0])
    assert panel(adata, layer="counts") == counts[1]


def test_a_layer_needs_no_x(small, counts):
    adata = ad.AnnData(obs=small.obs, var=small.var, layers={"counts": counts[0]})
    assert panel(adata, layer="counts") == counts[1]
    with pytest.raises(ValueError, match=r"layer=.*'counts'"):
        select(adata)


def test_booleans_count_as_ones(small):
    detected = small.X > 0
    assert panel(with_matrix(small, detected)) == panel(with_matrix(small, detected.astype(np.float32)))


def test_duplicate_entries_do_not_overflow_a_small_type(small, counts):
    halves = duplicated(counts[0])
    halves.data = np.minimum(2 * halves.data, 255)
    expected = panel(with_matrix(small, halves.toarray()))
    halves.data = halves.data.astype(np.uint8)
    assert panel(with_matrix(small, halves)) == expected


@pytest.mark.parametrize("dense", [False, True])
def test_a_view_works_and_leaves_its_parent_alone(small, dense):
    parent = with_matrix(small, small.X.toarray()) if dense else small
    view = parent[50:550, 20:]
    expected = panel(view.copy())
    assert panel(view) == expected
    assert view.is_view
    select(view)
    assert cfs.get.panel(view).index.tolist() == view.var_names[expected].tolist()
    assert "cfs_rank" not in parent.var
    assert "cfs" not in parent.uns


def test_what_is_not_a_matrix_of_numbers_is_refused(small):
    with pytest.raises(TypeError, match="ContrastiveSelector"):
        select(small.X)
    with pytest.raises(ValueError, match="complex"):
        select(with_matrix(small, small.X.astype(np.complex64)))
    with pytest.raises(ValueError, match="no genes"):
        select(small[:, :0].copy())
    with pytest.raises(ValueError, match="0 cells"):
        select(small[:0].copy(), background_key="background", background=None)
