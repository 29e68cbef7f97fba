"""Backed files and lazily opened stores."""

import os

import anndata as ad
import h5py
import numpy as np
import pandas as pd
import pytest
import scipy.sparse as sp
import zarr
from anndata.experimental import read_elem_lazy, read_lazy

import cfs_sc as cfs
from cfs_sc._data import blocks
from data_access.test_input_arrays import panel, select, with_matrix
from data_access.test_input_values import rare_state_study

OPTIONS = {"max_cells": 600, "sample_key": "donor", "mask_var": "allowed", "include": "g5"}


@pytest.fixture(scope="module")
def study():
    adata = rare_state_study(n_programmes=1)[0]
    adata.obs["condition"] = adata.obs["condition"].where(np.arange(adata.n_obs) % 100 > 0)
    adata.var_names = [f"ENSG{i:011}" for i in range(adata.n_vars)]
    adata.var["feature_name"] = [f"g{i}" for i in range(adata.n_vars)]
    adata.var["allowed"] = np.arange(adata.n_vars) % 10 > 0
    return adata


@pytest.fixture(scope="module")
def expected(study):
    adata = study.copy()
    select(adata, **OPTIONS)
    assert adata.uns["cfs"]["preprocessing"]["n_rare"] > 0
    return adata


def save(adata, path):
    getattr(adata, f"write_{path.suffix[1:]}")(path)
    return path


def open_store(path):
    return h5py.File(path, "r") if path.suffix == ".h5ad" else zarr.open_group(path, mode="r")


def contents(path):
    return {file: file.read_bytes() for file in [path, *path.rglob("*")] if file.is_file()}


@pytest.fixture
def block_rows(monkeypatch):
    """Cut into small blocks, and record the height of each one read."""
    heights, canonical = [], blocks.canonical
    monkeypatch.setattr(blocks, "SPARSE_BLOCK_ROWS", 700)
    monkeypatch.setattr(blocks, "DENSE_BLOCK_VALUES", 200_000)
    monkeypatch.setattr(blocks, "canonical", lambda block: heights.append(block.shape[0]) or canonical(block))
    return heights


@pytest.mark.parametrize("dense", [False, True], ids=["sparse", "dense"])
@pytest.mark.parametrize("how", ["backed.h5ad", "lazy.h5ad", "lazy.zarr", "layer.h5ad", "layer.zarr", "element.zarr"])
def test_a_file_is_streamed_unchanged_and_gives_the_same_panel(study, expected, tmp_path, block_rows, how, dense):
    stored, options = with_matrix(study, study.X.toarray() if dense else study.X), OPTIONS
    if how.startswith("layer"):
        stored.layers["counts"], stored.X, options = stored.X, None, OPTIONS | {"layer": "counts"}
    path = save(stored, tmp_path / how)
    before = contents(path)
    if how.startswith("backed"):
        adata = ad.read_h5ad(path, backed="r")
    elif how.startswith("element"):
        adata = with_matrix(study, read_elem_lazy(open_store(path)["X"], chunks=(900, study.n_vars)))
    else:
        adata = read_lazy(open_store(path))
    select(adata, **options)
    pd.testing.assert_frame_equal(cfs.get.panel(adata), cfs.get.panel(expected))
    np.testing.assert_array_equal(adata.var["cfs_rank"], expected.var["cfs_rank"])
    assert max(block_rows) <= study.n_obs / 2
    assert contents(path) == before


def test_a_sparse_dataset_in_zarr_is_streamed(study, expected, tmp_path, block_rows):
    adata = with_matrix(study, ad.io.sparse_dataset(open_store(save(study, tmp_path / "a.zarr"))["X"]))
    select(adata, **OPTIONS)
    pd.testing.assert_frame_equal(cfs.get.panel(adata), cfs.get.panel(expected))
    assert block_rows[0] == 700
    assert max(block_rows) < 2 * 700  # a block of fetched runs ends with a whole run


def test_a_file_open_for_writing_is_not_written_to(small, tmp_path):
    path = save(small, tmp_path / "a.h5ad")
    adata = ad.read_h5ad(path, backed="r+")
    select(adata)
    adata.file.close()
    assert "cfs" not in ad.read_h5ad(path).uns


@pytest.mark.parametrize("name", ["a.h5ad", "a.zarr"])
@pytest.mark.slow
def test_a_lazy_object_takes_a_result_and_gives_back_a_saved_one(small, tmp_path, name):
    adata = read_lazy(open_store(save(small, tmp_path / name)))
    for each in (small, adata):
        select(each, sample_key="donor")
        cfs.tl.stability(each, n_rounds=2)
    table = cfs.get.stability(small).to_csv()
    assert cfs.get.stability(adata).to_csv() == table
    assert cfs.get.stability(adata.to_memory()).to_csv() == table

    saved = read_lazy(open_store(save(small, tmp_path / f"saved_{name}")))
    assert cfs.get.panel(saved).to_csv() == cfs.get.panel(small).to_csv()
    pd.testing.assert_frame_equal(cfs.get.explained(saved), cfs.get.explained(small))
    assert cfs.get.stability(saved).to_csv() == table
    assert cfs.tl.stability(saved, n_rounds=2, inplace=False).to_csv() == table
    select(saved, n_genes=3)
    assert np.asarray(saved.var["cfs_selected"]).sum() == 3


def test_a_backed_file_that_was_closed_is_opened_again(small, tmp_path):
    adata = ad.read_h5ad(save(small, tmp_path / "a.h5ad"), backed="r")
    adata.file.close()
    assert panel(adata) == panel(small)


def test_a_view_of_a_lazy_object_works(small, tmp_path):
    view = read_lazy(open_store(save(small, tmp_path / "a.zarr")))[np.arange(600) % 5 > 0, 10:]
    in_memory = small[np.arange(600) % 5 > 0, 10:].copy()
    for adata in (view, in_memory):
        select(adata)
    pd.testing.assert_frame_equal(cfs.get.panel(view), cfs.get.panel(in_memory))


def test_a_view_of_a_backed_file_is_refused(small, tmp_path):
    with pytest.raises(ValueError, match=r"view of a backed file.*to_memory"):
        select(ad.read_h5ad(save(small, tmp_path / "a.h5ad"), backed="r")[:500])


@pytest.mark.parametrize("how", ["backed.h5ad", "lazy.h5ad", "lazy.zarr"])
def test_columns_on_disk_are_refused_before_any_reading(small, tmp_path, block_rows, how):
    path = save(with_matrix(small, sp.csc_matrix(small.X)), tmp_path / how)
    with pytest.raises(ValueError, match=r"CSC.*tocsr"):
        select(ad.read_h5ad(path, backed="r") if how.startswith("backed") else read_lazy(open_store(path)))
    assert block_rows == []


@pytest.mark.parametrize("lazy", [False, True])
@pytest.mark.parametrize("name", ["data", "indices", "indptr"])
def test_a_matrix_that_was_written_in_part_is_refused(small, tmp_path, name, lazy):
    path = save(small, tmp_path / "a.h5ad")
    with h5py.File(path, "r+") as file:
        values = file["X"][name][:]
        del file["X"][name]
        file["X"][name] = values[: len(values) // 2]
    with pytest.raises(OSError, match="damaged"):
        select(read_lazy(open_store(path)) if lazy else ad.read_h5ad(path, backed="r"))


@pytest.mark.parametrize(("name", "value"), [("indices", 0), ("indices", 500), ("indices", -1), ("indptr", 0)])
def test_a_matrix_whose_end_is_blank_or_garbled_is_refused(small, tmp_path, name, value):
    path = save(small, tmp_path / "a.h5ad")
    with h5py.File(path, "r+") as file:
        file["X"][name][-200:] = value
    with pytest.raises(OSError, match="damaged"):
        select(ad.read_h5ad(path, backed="r"))


@pytest.mark.parametrize("lazy", [False, True])
@pytest.mark.parametrize(("name", "size"), [("data", 100), ("indices", None)])
def test_a_zarr_chunk_that_is_cut_off_or_missing_is_refused(study, tmp_path, name, size, lazy):
    path = save(study, tmp_path / "a.zarr")
    chunk = max(file for file in (path / "X" / name).rglob("[0-9]*") if file.is_file())
    chunk.unlink() if size is None else os.truncate(chunk, size)
    matrix = (read_elem_lazy if lazy else ad.io.sparse_dataset)(open_store(path)["X"])
    with pytest.raises(OSError, match="damaged"):
        select(with_matrix(study, matrix))


@pytest.mark.parametrize("which", [0, 2, -1])
@pytest.mark.parametrize("read", [read_elem_lazy, ad.io.sparse_dataset, ad.io.read_elem])
@pytest.mark.parametrize("layout", [{"chunks": (9_000,), "shards": None}, {"chunks": (3_000,), "shards": (9_000,)}])
def test_a_missing_chunk_of_values_is_not_read_as_empty_cells(small, tmp_path, which, read, layout):
    group = zarr.open_group(tmp_path / "a.zarr", mode="w")
    ad.io.write_elem(group, "X", small.X, dataset_kwargs=layout)
    chunks = [file for file in (tmp_path / "a.zarr/X/data").rglob("[0-9]*") if file.is_file()]
    sorted(chunks, key=lambda file: int(file.name))[which].unlink()
    with pytest.raises((OSError, ValueError), match="damaged"):
        select(with_matrix(small, read(group["X"])))
