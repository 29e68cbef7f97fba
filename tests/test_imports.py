import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

import cfs_sc as cfs

STORED = Path(__file__).parent / "data" / "format_1.h5ad"


def modules_after(program, cwd):
    command = [sys.executable, "-c", f"import sys\n{program}\nprint(*sys.modules)", STORED]
    return set(subprocess.run(command, cwd=cwd, stdout=subprocess.PIPE, text=True, check=True).stdout.split())


def test_the_package_alone_imports_nothing_heavy(tmp_path):
    modules = modules_after("import cfs_sc", tmp_path)
    assert modules & {"cfs_sc", "anndata", "matplotlib", "numpy", "scanpy", "torch"} == {"cfs_sc"}


@pytest.mark.slow
def test_stored_results_and_data_sets_do_without_torch(tmp_path):
    program = """
import anndata, cfs_sc as cfs
adata = anndata.read_h5ad(sys.argv[1])
cfs.datasets.simulate(30, 30, 200)
cfs.get.panel(adata)
cfs.io.write_panel(adata, "panel.csv")
cfs.io.write_xenium(adata, "xenium.csv")
cfs.io.write_report(adata, "report.html")
"""
    assert modules_after(program, tmp_path) & {"cfs_sc.pl", "torch"} == {"cfs_sc.pl"}
    assert (tmp_path / "report.html").read_text("utf-8").count("<img") == 6


@pytest.mark.slow
def test_a_selection_imports_only_what_it_uses(tmp_path):
    program = """
import cfs_sc as cfs
adata = cfs.datasets.simulate(100, 100, 200)
cfs.tl.select_genes(adata, "background", training=cfs.Training(steps=0))
assert "torch" not in sys.modules
cfs.tl.select_genes(adata, "background")
import gc
assert gc.isenabled()
"""
    heavy = {"torch", "torch._dynamo", "scanpy", "sklearn", "matplotlib", "scipy.stats"}
    assert modules_after(program, tmp_path) & heavy == {"torch"}


@pytest.mark.slow
def test_the_steps_beside_the_import_of_torch_do_not_look_into_it(tmp_path):
    # Parts of scipy read `torch.Tensor` once the name is in `sys.modules`, which fails during the import.
    program = """
import types, cfs_sc as cfs
adata = cfs.datasets.simulate(200, 200, 200)
sys.modules["torch"] = types.ModuleType("torch")
untrained = cfs.Training(steps=0)
cfs.tl.select_genes(adata, "background", training=untrained)
cfs.tl.select_genes(adata, "background", sample_key="donor", cell_type_key="cell_type", training=untrained)
"""
    assert "cfs_sc._pipeline" in modules_after(program, tmp_path)


@pytest.mark.slow
def test_an_install_that_cannot_be_written_to_works_and_says_why_it_waits(tmp_path):
    package = shutil.copytree(Path(cfs.__file__).parent, tmp_path / "cfs_sc", ignore=lambda *_: ["__pycache__"])
    # Permissions would not stop root, but a file in place of each cache folder stops anyone.
    for folder in {file.parent for file in package.rglob("*.py")}:
        (folder / "__pycache__").touch()
    home = str(package / "__pycache__")
    environment = os.environ | {"HOME": home, "XDG_CACHE_HOME": home, "NUMBA_CACHE_DIR": ""}
    program = "import cfs_sc as cfs; cfs.tl.select_genes(cfs.datasets.simulate(100, 100, 200), 'background')"
    result = subprocess.run(
        [sys.executable, "-c", program], cwd=tmp_path, env=environment, capture_output=True, text=True
    )
    assert result.returncode == 0, result.stderr
    assert result.stderr.count("is compiling") == result.stderr.count("NUMBA_CACHE_DIR") == 1
    assert "looks like donors" in result.stderr  # warnings are shown without scanpy too
