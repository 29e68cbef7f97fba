"""One pass over the matrix: compressed files, the search for rare cells, and the size of the sample."""

from concurrent.futures import ThreadPoolExecutor

import anndata as ad
import h5py
import numpy as np
import pandas as pd
import pytest
import scipy.sparse as sp
from hypothesis import given, settings
from hypothesis import strategies as st

import cfs_sc as cfs
from cfs_sc._data import blocks, rare, sampling
from cfs_sc._data.inflate import inflating
from data_access.test_input_arrays import select, with_matrix
from data_access.test_input_values import rare_state_study

quick = settings(max_examples=60, derandomize=True, deadline=None, database=None)


@pytest.fixture(scope="module")
def study():
    return rare_state_study(n_programmes=1)[0]


def sampled(adata):
    return select(adata, max_cells=600, inplace=False)


def in_memory_file():
    return h5py.File("unsaved.h5", "w", driver="core", backing_store=False)


@quick
@given(st.data(), st.sampled_from(["<f4", ">f8", "<i2", "u1", "<f2"]), st.booleans())
def test_decoded_chunks_are_what_h5py_reads(data, dtype, shuffle):
    shape = data.draw(st.lists(st.integers(1, 30), min_size=1, max_size=2))
    chunks = tuple(data.draw(st.integers(1, size)) for size in shape)
    rows = slice(*data.draw(st.tuples(st.integers(0, 32), st.integers(0, 32))))
    values = np.random.default_rng(0).integers(200, size=shape).astype(dtype)
    with in_memory_file() as file:
        dataset = file.create_dataset("x", data=values, chunks=chunks, compression="gzip", shuffle=shuffle)
        with pytest.MonkeyPatch.context() as patch:
            patch.delattr(h5py.Dataset, "__getitem__")
            np.testing.assert_array_equal(inflating(dataset)[rows], values[rows])


def test_many_threads_can_read_chunks_at_once(tmp_path):
    values = np.arange(40_000)
    with h5py.File(tmp_path / "a.h5", "w") as file:
        file.create_dataset("x", data=values, chunks=(20,), compression="gzip")
    with h5py.File(tmp_path / "a.h5") as file, ThreadPoolExecutor(8) as pool:
        for read in pool.map(inflating(file["x"]).__getitem__, [slice(None)] * 16):
            np.testing.assert_array_equal(read, values)


def test_odd_chunks_are_left_to_h5py():
    with in_memory_file() as file:
        dataset = file.create_dataset("x", (16,), "i4", chunks=(4,), compression="gzip", fillvalue=7)
        dataset[:4] = 1
        dataset.id.write_direct_chunk((4,), np.full(4, 2, "i4").tobytes(), filter_mask=1)
        dataset.id.write_direct_chunk((12,), b"not gzip")
        for start, value in ((0, 1), (4, 2), (8, 7)):
            assert inflating(dataset)[start : start + 4].tolist() == [value] * 4
        with pytest.raises(OSError, match="read"):
            inflating(dataset)[:]


@pytest.mark.parametrize(("compression", "dense"), [("gzip", False), ("gzip", True), ("lzf", False)])
def test_a_compressed_file_gives_the_same_panel(study, tmp_path, compression, dense):
    with_matrix(study, study.X.toarray() if dense else study.X).write_h5ad(tmp_path / "a.h5ad", compression=compression)
    stored = ad.read_h5ad(tmp_path / "a.h5ad", backed="r")
    pd.testing.assert_frame_equal(sampled(stored), sampled(study))


def test_a_selection_and_its_report_read_little_more_than_one_pass(study, tmp_path, monkeypatch):
    heights, canonical, adata = [], blocks.canonical, study.copy()
    monkeypatch.setattr(blocks, "canonical", lambda block: heights.append(block.shape[0]) or canonical(block))
    select(adata, max_cells=600)
    assert adata.uns["cfs"]["preprocessing"]["n_rare"] > 0
    cfs.io.write_report(adata, tmp_path / "report.html")
    assert 'id="embedding"' in (tmp_path / "report.html").read_text("utf-8")
    assert study.n_obs < sum(heights) < 1.25 * study.n_obs


@quick
@given(st.integers(0, 10**6), st.integers(1, 300))
def test_sightings_never_rule_out_a_cell_that_the_search_would_take(seed, n_rows):
    rng = np.random.default_rng(seed)
    counts = rng.poisson(rng.exponential(0.3, 40), (n_rows, 40)).astype(np.float32)
    markers, block = rng.random(40) < 0.5, sp.csr_matrix(counts)
    strong = counts > np.where(counts > 0, counts, np.inf).min(axis=1, keepdims=True)
    totals, seen = rare.sightings(*rare.strong_genes(block, np.ones(n_rows, bool)), np.ones(n_rows, np.int8), 40)
    search = rare.Search(markers, rng.integers(4, size=n_rows))
    taken = search.takes(block, np.arange(n_rows))
    np.testing.assert_array_equal(totals[1], strong.sum(axis=0))
    np.testing.assert_array_equal(taken, strong[:, markers].sum(axis=1) >= search.needed)
    assert search.candidates([seen])[taken].all()


def test_empty_cells_do_not_change_the_sample_of_a_large_study(study):
    empty = with_matrix(study, sp.csr_matrix(study.shape, dtype=np.float32))[::3]
    padded = ad.concat([empty, study], index_unique="-")
    pd.testing.assert_frame_equal(sampled(padded), sampled(study))


def test_only_a_matrix_with_few_zeros_is_fitted_on_fewer_cells(monkeypatch):
    monkeypatch.setattr(sampling, "FREE_BYTES", 0)
    monkeypatch.setattr(sampling, "LEAST_CELLS", 100)
    adata = cfs.datasets.simulate(500, 500, 1000, depth=120)

    def n_fitted(matrix, **options):
        select(converted := with_matrix(adata, matrix), **options)
        notes = converted.uns["cfs"]["preprocessing"]
        return notes["n_fitted"] - notes["n_rare"]

    full = adata.X.toarray() + 1
    assert n_fitted(adata.X.toarray()) == n_fitted(full, max_cells=20_000) == 1000
    assert n_fitted(full) == n_fitted(sp.csr_matrix(full)) == 133
