import io
from pathlib import Path

import anndata as ad
import matplotlib
import pytest
import scanpy as sc

import cfs_sc as cfs
from cfs_sc._arrays import kernels
from cfs_sc._config import ModelConfig, use_config

from common import DATA

matplotlib.use("Agg")
# Whichever test compiled first would find a further line on standard error.
kernels.compilation_listener.elapsed = float("inf")

SHARED = Path(__file__).parents[2] / "shared"
needs_shared = pytest.mark.skipif(not (DATA / "scorecard.py").exists(), reason="the real data is not in ../shared")
TUTORIALS = Path(__file__).parents[1] / "tutorials"


@pytest.fixture(scope="session")
def _small():
    return cfs.datasets.simulate(300, 300, 500, programme_size=30, depth=600)


@pytest.fixture
def small(_small):
    """A quick study with one planted response."""
    return _small.copy()


@pytest.fixture(scope="session")
def _selected(_small):
    adata = _small.copy()
    cfs.tl.select_genes(adata, "condition", background="healthy")
    return adata


@pytest.fixture
def selected(_selected):
    """The quick study with its default panel."""
    return _selected.copy()


@pytest.fixture(autouse=True)
def _shorten_training(request, monkeypatch):
    """Tests of storage and of arguments run every stage of training, but not to convergence."""
    if request.path.parent.name not in ("data_access", "request"):
        yield
        return
    monkeypatch.setitem(cfs.Training.__init__.__kwdefaults__, "steps", 10)
    with use_config(ModelConfig(simulated_cell_count=1031)):
        yield


@pytest.fixture
def log():
    """What scanpy's logger writes."""
    before, stream = (sc.settings.verbosity, sc.settings.logfile), io.StringIO()
    sc.settings.logfile = stream
    yield stream
    sc.settings.verbosity, sc.settings.logfile = before


@pytest.fixture(scope="session")
def real_task():
    def load(name, folder="tasks"):
        path = SHARED / "data" / folder / f"{name}.h5ad"
        if not path.exists():
            pytest.skip(f"the real data set {path.name} is not in ../shared")
        return ad.read_h5ad(path)

    return load


@pytest.fixture
def run_notebook(tmp_path):
    """Run tutorials/<name>.ipynb in ``tmp_path``, between the hidden cells ``setup`` and ``after``, and return it."""
    import nbformat
    from jupyter_client import AsyncKernelManager
    from jupyter_client.kernelspec import KernelSpecManager
    from nbclient import NotebookClient

    def run(name, setup="", after=""):
        notebook = nbformat.read(TUTORIALS / f"{name}.ipynb", as_version=4)
        first, last = map(nbformat.v4.new_code_cell, (f"%matplotlib inline\n{setup}", after))
        notebook.cells = [first, *notebook.cells, last]
        # With no folders to search, the only kernel is that of this interpreter.
        kernel = AsyncKernelManager(kernel_spec_manager=KernelSpecManager(kernel_dirs=[]))
        client = NotebookClient(notebook, km=kernel, timeout=900, record_timing=False, coalesce_streams=True)
        client.execute(cwd=tmp_path, cleanup_kc=True)
        notebook.cells = notebook.cells[1:-1]
        return notebook

    return run


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    for item in items:
        if {"run_notebook", "client", "real_task"} & set(getattr(item, "fixturenames", ())):
            item.add_marker(pytest.mark.slow)
