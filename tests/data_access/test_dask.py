"""Dask arrays, on threads and on a cluster of two worker processes."""

import os
import pickle

import cloudpickle
import dask
import dask.array as da
import numpy as np
import pandas as pd
import pytest
import scipy.sparse as sp
from anndata.experimental import read_elem_lazy
from distributed import Client, LocalCluster

from data_access.test_input_arrays import panel, select, with_matrix
from data_access.test_input_values import rare_state_study
from data_access.test_storage import open_store, save

OPTIONS = {"max_cells": 400, "inplace": False}


def in_blocks(adata, chunks):
    return da.from_array(adata.X.toarray(), chunks).map_blocks(sp.csr_matrix)


@pytest.fixture(scope="module")
def study():
    return rare_state_study(n_programmes=1)[0]


@pytest.fixture(scope="module")
def cluster():
    addresses = {"host": "127.0.0.1", "dashboard_address": "127.0.0.1:0", "scheduler_kwargs": {"dashboard": False}}
    with LocalCluster(n_workers=2, threads_per_worker=1, processes=True, **addresses) as cluster:
        yield cluster


@pytest.fixture
def client(cluster):
    with Client(cluster) as client:
        yield client
        # Closing the cluster can hang while a killed worker is being restarted.
        client.wait_for_workers(2, timeout=120)


@pytest.mark.parametrize("name", ["a.h5ad", "a.zarr"])
def test_the_workers_make_the_passes(study, client, tmp_path, monkeypatch, name):
    expected = select(study, **OPTIONS)
    lazy = with_matrix(study, read_elem_lazy(open_store(save(study, tmp_path / name))["X"]))
    for kernel in ("scan._validate_rows", "rare._keep_listed"):
        monkeypatch.delattr(f"cfs_sc._data.{kernel}")  # only the workers have it now
    pd.testing.assert_frame_equal(select(lazy, **OPTIONS), expected)


def test_an_error_in_the_values_is_located_across_workers(small, client):
    small.X.data[small.X.indptr[[450, 599]]] = np.nan
    with pytest.raises(ValueError, match=r"2 NaN values.*'cell450'"):
        select(with_matrix(small, in_blocks(small, (30, -1))))


def test_a_worker_may_die_midway(study, client, tmp_path):
    mark = tmp_path / "died"

    def die_once(block, block_id=None):
        if block_id[0] == 4 and not mark.exists():
            mark.write_text(str(os.getpid()))
            os._exit(1)
        return block

    matrix = read_elem_lazy(open_store(save(study, tmp_path / "a.zarr"))["X"])
    lazy = with_matrix(study, matrix.map_blocks(die_once, meta=matrix._meta))
    workers = client.run(os.getpid).values()
    pd.testing.assert_frame_equal(select(lazy, **OPTIONS), select(study, **OPTIONS))
    assert int(mark.read_text()) in workers


@pytest.mark.slow
def test_little_travels_to_and_from_the_workers(study, tmp_path):
    sent, received = [], []

    def measuring(graph, keys, **options):
        graph = dict(graph.__dask_graph__()) if hasattr(graph, "__dask_graph__") else dict(graph)
        # A scheduler sends each task on its own, so what several tasks hold is sent several times.
        sent.append(sum(len(cloudpickle.dumps(task)) for task in graph.values()))
        result = dask.get(graph, keys, **options)
        received.append(len(pickle.dumps(result)))
        return result

    matrix = read_elem_lazy(open_store(save(study, tmp_path / "a.h5ad"))["X"], chunks=(200, study.n_vars))
    with dask.config.set(scheduler=measuring):
        select(with_matrix(study, matrix), **OPTIONS)
    assert len(sent) == 2
    assert max(sent) < matrix.numblocks[0] * study.n_obs / 2
    assert sum(received) < len(pickle.dumps(study.X)) / 10


@pytest.mark.parametrize("chunks", [(7, -1), (-1, -1), (100, 120)])
def test_any_row_blocks_give_the_same_panel(small, chunks):
    assert panel(with_matrix(small, in_blocks(small, chunks))) == panel(small)


def test_blocks_of_whole_columns_are_refused(small):
    with pytest.raises(ValueError, match="rechunk"):
        select(with_matrix(small, in_blocks(small, (-1, 100))))
