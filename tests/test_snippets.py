"""Every snippet of the README and the manual runs as written.

The blocks of a page run in order, in one namespace and one folder. They are given the files that they name, and no
variables.
"""

import re
import shlex
import shutil
from contextlib import nullcontext
from pathlib import Path

import generated_studies
import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import pytest
import scanpy as sc

import cfs_sc as cfs
from cfs_sc._cli import main

pytestmark = pytest.mark.slow

ROOT = Path(__file__).parents[1]
PAGES = ["README.md", *sorted(f"docs/{path.name}" for path in ROOT.glob("docs/*.md"))]
# The blocks that cannot run here: their page, and a word that only they have.
SKIPPED = [("docs/large-data.md", "SLURMCluster")]
# Anywhere else, this warning is an error.
PAGES_WITHOUT_A_CONTRAST = ["docs/background.md"]


def commands(code):
    """Return the arguments of each ``cfs-sc`` command in a shell block."""
    lines = (shlex.split(line, comments=True) for line in code.replace("\\\n", " ").splitlines())
    return [words[1:] for words in lines if words[:1] == ["cfs-sc"]]


def blocks(page):
    """Return the language and code of each block to run, padded so that a traceback gives the page's line."""
    text = (ROOT / page).read_text(encoding="utf-8")
    return [
        (match[1], "\n" * text.count("\n", 0, match.start(2)) + match[2])
        for match in re.finditer(r"^```(python|sh)\n(.*?)^```", text, re.DOTALL | re.MULTILINE)
        if match[1] == "python" or commands(match[2])
    ]


BLOCKS = {page: found for page in PAGES if (found := blocks(page))}


@pytest.fixture(scope="module")
def inputs(tmp_path_factory):
    """A folder of the files that the snippets read, with generated downloads in the loaders' cache."""
    folder = tmp_path_factory.mktemp("inputs")
    adata = cfs.datasets.simulate(500, 500, 800)
    adata.var["gene_ids"] = [f"ENSG{i:011}" for i in range(adata.n_vars)]
    adata.write_h5ad(folder / "study.h5ad")

    genes = pd.DataFrame({"Gene": adata.var_names, "Ensembl ID": adata.var["gene_ids"]})
    genes[:50].to_csv(folder / "Xenium_hIO_v1_metadata.csv", index=False)
    genes[:700].to_csv(folder / "human_and_mouse_2020-A-ref-yesprobe-genes_v1assay.csv", index=False)

    adata.obs["disease"] = np.where(adata.obs["background"], "normal", "COVID-19")
    adata.layers["counts"] = adata.X.copy()
    adata.write_h5ad(folder / "atlas.h5ad")
    adata.write_zarr(folder / "atlas.zarr")

    with generated_studies.installed(tmp_path_factory.mktemp("downloads")):
        yield folder


@pytest.fixture
def _as_a_reader(inputs, tmp_path, monkeypatch):
    monkeypatch.chdir(shutil.copytree(inputs, tmp_path / "reader"))
    verbosity = sc.settings.verbosity
    yield
    sc.settings.verbosity = verbosity
    plt.close("all")


def test_the_blocks_are_found():
    assert {language for language, _ in BLOCKS["README.md"]} == {"python", "sh"}
    assert len(BLOCKS["docs/first-panel.md"]) >= 3
    for page in PAGES:
        found = [language for language, _ in BLOCKS.get(page, [])]
        assert found.count("python") == (ROOT / page).read_text(encoding="utf-8").count("```python"), page


@pytest.mark.parametrize(("page", "word"), SKIPPED)
def test_a_skip_names_one_block(page, word):
    assert sum(word in code for _, code in BLOCKS[page]) == 1


@pytest.mark.usefixtures("_as_a_reader")
@pytest.mark.parametrize("page", BLOCKS)
def test_the_snippets_run(page):
    namespace = {"__name__": "__main__"}
    with pytest.warns(cfs.NoContrastWarning) if page in PAGES_WITHOUT_A_CONTRAST else nullcontext():
        for language, code in BLOCKS[page]:
            if any(page == skipped and word in code for skipped, word in SKIPPED):
                continue
            if language == "python":
                exec(compile(code, ROOT / page, "exec"), namespace)
            else:
                for arguments in commands(code):
                    assert main(arguments) == 0, shlex.join(arguments)
