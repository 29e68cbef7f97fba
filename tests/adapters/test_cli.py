import re
import signal
import subprocess
import sys
from functools import wraps

import anndata as ad
import h5py
import numpy as np
import pandas as pd
import pytest

import cfs_sc as cfs
from cfs_sc._cli import main
from cfs_sc._cli._input import open_input
from cfs_sc._data import cells

GROUPS = ["--background-key", "condition", "--background", "healthy"]


@pytest.fixture
def study(small, tmp_path, monkeypatch):
    """The quick study, saved as in.h5ad in the working directory."""
    monkeypatch.chdir(tmp_path)
    small.write_h5ad("in.h5ad")
    return small


@pytest.fixture
def no_report(monkeypatch):
    """Skip the plots, which take most of a run."""
    monkeypatch.setattr(cfs.io, "write_report", lambda adata, path: path.write_text("report"))


@pytest.fixture(scope="module")
def untrained_panel(_small):
    adata = _small.copy()
    cfs.tl.select_genes(adata, "condition", background="healthy", training=cfs.Training(steps=0))
    return cfs.get.panel(adata).index.tolist()


def select(*options, file="in.h5ad"):
    try:
        return main(["select", file, *GROUPS, "-o", "out", *options])
    except SystemExit as stop:
        return stop.code


def written_genes():
    return pd.read_csv("out/panel.csv")["gene"].tolist()


def test_help_imports_nothing_heavy():
    command = [sys.executable, "-X", "importtime", "-m", "cfs_sc", "select", "--help"]
    result = subprocess.run(command, capture_output=True, text=True, check=True)
    assert "--background-key" in result.stdout
    assert not re.search(r"\| +(numpy|pandas|scanpy|torch)$", result.stderr, re.MULTILINE)


def test_demo_finds_the_planted_genes(capsys):
    assert main(["demo"]) == 0
    out = capsys.readouterr().out
    ours, theirs = map(int, re.findall(r"(\d+) of 20", out))
    assert ours == out.count(" yes") >= 15 > theirs


def test_from_file_to_report(study, tmp_path):
    (tmp_path / "keep.csv").write_bytes(b"\xef\xbb\xbfGene;Why\r\ngene7;mine\r\n")
    before = (tmp_path / "in.h5ad").read_bytes()
    assert (
        select(
            "-n", "8", "--include", "keep.csv", "--sample-key", "donor", "--stability", "2", "--xenium", "--evaluate"
        )
        == 0
    )
    cfs.tl.select_genes(study, "condition", background="healthy", n_genes=8, include=["gene7"], sample_key="donor")
    genes = cfs.get.panel(study).index.tolist()
    assert written_genes() == pd.read_csv("out/xenium.csv")["Gene"].tolist() == genes
    assert "(AUC; chance is 50%)" in (tmp_path / "out/report.html").read_text(encoding="utf-8")
    assert genes[1] in (tmp_path / "out/report.html").read_text(encoding="utf-8")
    assert sorted(path.name for path in (tmp_path / "out").iterdir()) == [
        "effects.csv",
        "panel.csv",
        "report.html",
        "xenium.csv",
    ]
    assert (tmp_path / "in.h5ad").read_bytes() == before
    for name in ("panel.csv", "xenium.csv"):
        assert cfs.io.read_genes(tmp_path / "out" / name)["symbol"].tolist() == genes


@pytest.mark.filterwarnings("ignore:.*[zZ]arr")
@pytest.mark.parametrize("file", ["in.h5ad", "in.zarr"])
@pytest.mark.parametrize("form", ["csr", "csc", "dense", "layer", "raw"])
def test_every_storage_gives_the_functions_panel(study, untrained_panel, no_report, file, form):
    if form in ("csc", "dense"):
        study.X = study.X.tocsc() if form == "csc" else study.X.toarray()
    elif form == "layer":
        study.layers["counts"], study.X = study.X, -study.X
    elif form == "raw":
        study.raw = study
        study = study[:, :50].copy()
    (study.write_zarr if file.endswith("zarr") else study.write_h5ad)(file)
    assert select("--steps", "0", *{"layer": ["--layer", "counts"], "raw": ["--raw"]}.get(form, []), file=file) == 0
    assert written_genes() == untrained_panel


def test_only_the_annotations_are_loaded(study, tmp_path):
    study.layers["other"], study.obsm["X_pca"], study.raw = study.X, np.ones((study.n_obs, 2)), study
    study.uns = {"log1p": {"base": 2.0}, "large": np.ones(9)}
    study.write_h5ad("in.h5ad")
    with open_input(tmp_path / "in.h5ad", layer=None, raw=False) as adata:
        assert isinstance(adata.X, ad.abc.CSRDataset)
        assert adata.X.group.file.mode == "r"
        assert ("other" in adata.layers, len(adata.obsm), adata.raw, list(adata.uns)) == (False, 0, None, ["log1p"])


def test_options_reach_the_function(study, monkeypatch, tmp_path):
    seen = {}

    @wraps(cfs.tl.select_genes)
    def record(adata, **options):
        seen.update(options)
        raise KeyboardInterrupt

    monkeypatch.setattr(cfs.tl, "select_genes", record)
    options = "--method gates --steps 7 --noise-per-cell --seed 3 --normalize no --keep-technical --max-mean 2.5"
    assert select(*options.split(), "--target", "a", "b", "--device", "cpu") == 130
    assert seen["training"] == cfs.Training.for_method("gates", steps=7, noise_per_cell=True)
    expected = {"method": "gates", "rng": 3, "normalize": False, "drop_technical": False, "max_mean": 2.5}
    assert seen.items() >= (expected | {"target": ["a", "b"], "device": "cpu"}).items()
    assert not (tmp_path / "out").exists()


@pytest.mark.parametrize(
    ("file", "options", "message"),
    [
        ("missing.h5ad", "", "'missing.h5ad': No such file"),
        ("cut.h5ad", "", "cut off"),
        ("genes.txt", "", "not an h5ad file"),
        ("10x.h5", "", "not an AnnData file"),
        (".", "", "not AnnData"),
        (
            "in.h5ad",
            "--background-key conditon",
            "--background-key 'conditon' is not a column of adata.obs. Did",
        ),
        ("in.h5ad", "--target sick", "--target 'sick' is not a value"),
        ("in.h5ad", "--batch-key donor", "--sample-key 'donor'"),
        ("in.h5ad", "--layer counts", "no layer 'counts'"),
        ("in.h5ad", "--raw", "no raw/X"),
        ("in.h5ad", "-n 999", "--n-genes 999, but only"),
        ("in.h5ad", "-n many", "invalid int value"),
        ("in.h5ad", "--steps -1", "--steps must be"),
        ("in.h5ad", "--seed -1", "--seed must be"),
        ("in.h5ad", "--stability 1", "--stability must be"),
        ("in.h5ad", "--device gpu", "--device must be"),
        ("in.h5ad", "--include gene1", "--include 'gene1': no such file"),
        ("in.h5ad", "--include in.h5ad", "not UTF-8"),
        ("in.h5ad", "--include genes.txt", "--include: 'Gene2' is not among the genes. Did you mean 'gene2'"),
        ("in.h5ad", "-o genes.txt/out", "must be a folder"),
    ],
)
def test_a_mistake_is_one_line(study, tmp_path, capsys, file, options, message):
    (tmp_path / "cut.h5ad").write_bytes((tmp_path / "in.h5ad").read_bytes()[:50_000])
    (tmp_path / "genes.txt").write_text("gene1\nGene2\n")
    h5py.File("10x.h5", "w").close()
    assert select(*options.split(), file=file) in (1, 2)
    (line,) = capsys.readouterr().err.splitlines()
    assert line.startswith("cfs-sc: error: ")
    assert message in line
    assert not (tmp_path / "out").exists()


def test_messages_name_options_and_leave_the_users_words_alone(study, capsys):
    assert select("--batch-key", "n_genes=5") == 1
    assert "--batch-key 'n_genes=5' is not a column" in capsys.readouterr().err
    study.X = -study.X
    study.write_h5ad("in.h5ad")
    assert select() == 1
    assert "with --layer, use --raw, or pass --normalize no to" in capsys.readouterr().err
    with pytest.raises(ValueError, match=r"with layer=, use adata.raw.to_adata\(\), or pass normalize=False to"):
        cfs.tl.select_genes(study, "background")


def test_the_command_passes_over_the_matrix_once(study, monkeypatch):
    passes, scan_matrix = [], cells.scan_matrix
    monkeypatch.setattr(cells, "scan_matrix", lambda *arguments: passes.append(1) or scan_matrix(*arguments))
    assert select("--sample-key", "donor", "--steps", "0", "--stability", "2", "--evaluate", "--xenium-reference") == 0
    assert passes == [1]


def test_overwriting_needs_permission_and_is_checked_first(study, no_report, tmp_path, capsys):
    (tmp_path / "out").mkdir()
    for name in ("report.html", "xenium.csv"):
        (tmp_path / "out" / name).write_text("old")
    assert select(file="missing.h5ad") == 1
    assert "Pass --overwrite" in capsys.readouterr().err
    assert select("--overwrite", "-q") == 0
    out, err = capsys.readouterr()
    assert not out
    assert "xenium.csv' is from an earlier run" in err
    assert (tmp_path / "out/report.html").read_text() == "report"


def test_a_failed_write_leaves_nothing(study, tmp_path, monkeypatch, capsys):
    def fail(adata, path):
        raise OSError("No space left on device")

    monkeypatch.setattr(cfs.io, "write_report", fail)
    assert select() == 1
    assert "No space left" in capsys.readouterr().err
    assert [path.name for path in tmp_path.iterdir()] == ["in.h5ad"]


def test_no_contrast_is_a_plain_line(study, no_report, capsys):
    cfs.datasets.simulate(200, 200, 300, n_programmes=0).write_h5ad("in.h5ad")
    assert select("-q") == 0
    (line,) = capsys.readouterr().err.splitlines()
    assert line.startswith("cfs-sc: warning: The target does not differ")


def test_log_lines_name_options_and_come_once(study, capsys):
    study.var_names = [f"ENSG{i:011}" for i in range(study.n_vars)]
    study.write_h5ad("in.h5ad")
    assert select("-v", "--stability", "2", "--steps", "0", "--max-mean", "5.5") == 0
    lines = capsys.readouterr().err.splitlines()
    expected = [
        r"warning: Technical genes cannot be .* with --gene-symbols\.",
        r"Read the values as counts.*",
        r"Left out \d+ genes beyond --min-detection or --max-mean\.",
        r"Left out \d housekeeping genes: .*",
        r"To match depths, .*",
        r"warning: obs\['donor'\] looks like donors\. Pass --sample-key 'donor' for .* or --no-samples for .*",
        r"Selected .*",
    ]
    lines = [line for line in lines if "constant or all zero" not in line]
    assert len(lines) == len(expected), lines
    assert all(re.fullmatch(f"cfs-sc: {pattern}", line) for pattern, line in zip(expected, lines, strict=True)), lines


def test_the_rna_of_a_mudata_file_is_read_with_the_shared_columns(study, untrained_panel, no_report):
    shared = pd.concat([study.obs[["condition"]], pd.DataFrame({"condition": "other"}, ["only protein"])])[::-1]
    del study.obs["condition"]
    with h5py.File("in.h5mu", "w") as file:
        positions = study.obs_names.get_indexer(shared.index) + 1
        parts = {"mod": {"prot": study[:, :5].copy(), "rna": study}, "obs": shared, "obsmap": {"rna": positions}}
        for name, part in parts.items():
            ad.io.write_elem(file, name, part)
    assert select("--steps", "0", file="in.h5mu") == 0
    assert written_genes() == untrained_panel
    assert select("--modality", "atac", "--overwrite", file="in.h5mu") == 1


def test_a_large_matrix_of_columns_is_rewritten_in_pieces(study, monkeypatch, tmp_path):
    monkeypatch.setattr("cfs_sc._cli._by_rows.VALUES_AT_ONCE", 9000)
    ad.AnnData(study.X.tocsc()).write_h5ad("in.h5ad")
    with open_input(tmp_path / "in.h5ad", layer=None, raw=False) as adata:
        assert isinstance(adata.X, ad.abc.CSRDataset)
        np.testing.assert_array_equal(adata.X.to_memory().toarray(), study.X.toarray())


def test_sigterm_leaves_nothing_behind(study, monkeypatch, tmp_path):
    monkeypatch.setattr(cfs.io, "write_report", lambda *_, **__: signal.raise_signal(signal.SIGTERM))
    assert select("--steps", "0") == 143
    assert [path.name for path in tmp_path.iterdir()] == ["in.h5ad"]
    assert signal.getsignal(signal.SIGTERM) == signal.SIG_DFL


def test_overwriting_keeps_a_files_permissions(study, no_report, tmp_path):
    (tmp_path / "out").mkdir()
    (tmp_path / "out/panel.csv").touch(0o600)
    assert select("--steps", "0", "--overwrite") == 0
    assert ((tmp_path / "out/panel.csv").stat().st_mode & 0o777, len(written_genes())) == (0o600, 20)
