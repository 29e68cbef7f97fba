import csv
import os
import re
from html.parser import HTMLParser

import anndata as ad
import numpy as np
import pandas as pd
import pytest
from matplotlib import pyplot as plt

import cfs_sc as cfs
from cfs_sc.io import _tables, _xenium

FORMULAS = ["=1+1", "+1", "-1", "@SUM(A1)", "\tA", "\rB", " =2"]
MARKUP = '<script>alert("x")</script>'
CLOSED_FORM = cfs.Training(steps=0)


class Page(HTMLParser):
    """The tags and the visible text of a report."""

    def __init__(self, path):
        super().__init__()
        self.tags, self.text, self.source = [], "", path.read_text("utf-8")
        self.feed(self.source)
        self.text = " ".join(self.text.split())
        self.images = [attributes["src"] for tag, attributes in self.tags if tag == "img"]

    def handle_starttag(self, tag, attributes):
        self.tags.append((tag, dict(attributes)))

    def handle_data(self, data):
        self.text += data


@pytest.fixture
def report(tmp_path):
    def write(adata, **options):
        cfs.io.write_report(adata, tmp_path / "report.html", overwrite=True, **options)
        return Page(tmp_path / "report.html")

    return write


@pytest.fixture
def logged_warnings(monkeypatch):
    messages = []
    monkeypatch.setattr(_tables, "log_warning", messages.append)
    monkeypatch.setattr(_xenium, "log_warning", messages.append)
    return messages


def with_genes(adata, names, **options):
    """Give the first genes these names, and put them at the head of a panel."""
    adata.var_names = [*names, *adata.var_names[len(names) :]]
    cfs.tl.select_genes(adata, "background", include=names, n_genes=len(names) + 2, training=CLOSED_FORM, **options)
    return adata


def read_rows(path):
    with path.open(newline="", encoding="utf-8") as file:
        return list(csv.DictReader(file))


def test_panel_reads_back_as_the_table(selected, tmp_path):
    cfs.io.write_panel(selected, path := tmp_path / "new" / "folder" / "panel.csv")
    actual, expected = pd.read_csv(path, index_col="gene"), cfs.get.panel(selected)
    assert (actual.index.tolist(), actual.columns.tolist()) == (expected.index.tolist(), expected.columns.tolist())
    numbers = expected.select_dtypes("number")
    np.testing.assert_allclose(actual[numbers.columns], numbers, rtol=1e-6)
    assert actual["backup_symbols"].tolist() == expected["backup_symbols"].tolist()


@pytest.mark.parametrize(("writer", "column"), [("write_panel", "symbol"), ("write_xenium", "Gene")])
def test_formulas_stay_text_and_other_names_stay_as_they_are(small, tmp_path, logged_warnings, writer, column):
    plain = ["MARCH1", "Sept2", "HLA-A", 'a,"b"', "é", "a\r=1"]
    getattr(cfs.io, writer)(with_genes(small, FORMULAS + plain), path := tmp_path / "a.csv")
    rows = read_rows(path)
    assert [row[column] for row in rows[:-2]] == [f"'{name}" for name in FORMULAS] + plain
    assert not any(value in FORMULAS for row in rows for value in row.values())
    assert "'MARCH1', 'Sept2' into dates" in logged_warnings[0]


def test_negative_numbers_stay_numbers(selected, tmp_path):
    selected.uns["cfs"]["panel"]["mean_target"] = -1.5
    cfs.io.write_panel(selected, path := tmp_path / "a.csv")
    assert {row["mean_target"] for row in read_rows(path)} == {"-1.5"}


def test_xenium_list(small, tmp_path, logged_warnings):
    small.var["gene_ids"] = ["ENSG00000000001.7", "custom", *(f"ENSG{i:011d}" for i in range(2, small.n_vars))]
    cfs.io.write_xenium(with_genes(small, ["TP53", "GFP"]), path := tmp_path / "a.csv")
    header, *lines = path.read_text().splitlines()
    assert header == "Gene,Ensembl ID,Probe sets,Force"
    assert lines[:2] == ["TP53,ENSG00000000001,,forced", "GFP,,,forced"]
    assert lines[2:] == [f"{gene},{small.var['gene_ids'][gene]},," for gene in cfs.get.panel(small).index[2:]]
    (message,) = logged_warnings
    assert "left empty for 'GFP'." in message


def test_xenium_list_says_when_symbols_are_unknown(small, tmp_path, logged_warnings):
    cfs.io.write_xenium(with_genes(small, ["ENSG00000141510"]), tmp_path / "a.csv")
    assert "The symbol is unknown for 'ENSG00000141510'" in logged_warnings[-1]


@pytest.mark.parametrize("writer", ["write_panel", "write_xenium", "write_report"])
def test_an_existing_file_survives_a_refusal_and_a_failure(selected, tmp_path, monkeypatch, writer):
    write, path = getattr(cfs.io, writer), tmp_path / "file"
    path.write_text("old")
    with pytest.raises(FileExistsError, match="overwrite=True"):
        write(selected, path)
    with pytest.raises(IsADirectoryError, match="is a folder"):
        write(selected, tmp_path, overwrite=True)

    def full(_):
        raise OSError("No space left on device")

    monkeypatch.setattr(os, "fsync", full)
    with pytest.raises(OSError, match="No space"):
        write(selected, path, overwrite=True)
    assert (list(tmp_path.iterdir()), path.read_text()) == ([path], "old")


@pytest.mark.skipif(os.name != "posix", reason="needs POSIX permissions, links and pipes")
def test_permissions_and_links_are_kept(selected, tmp_path):
    usual, path, link, pipe = (tmp_path / name for name in ("usual", "a.csv", "link", "pipe"))
    usual.touch()
    cfs.io.write_panel(selected, path)
    assert path.stat().st_mode == usual.stat().st_mode
    path.chmod(0o600)
    link.symlink_to(path)
    cfs.io.write_xenium(selected, link, overwrite=True)
    assert (link.is_symlink(), path.stat().st_mode & 0o777, path.read_text()[:5]) == (True, 0o600, "Gene,")
    os.mkfifo(pipe)
    with pytest.raises(OSError, match="not a regular file"):
        cfs.io.write_panel(selected, pipe, overwrite=True)


def test_report_is_whole_self_contained_and_private(selected, tmp_path, report):
    selected.obs_names = [f"secret-{i}" for i in range(selected.n_obs)]
    cfs.tl.stability(selected, n_rounds=2)
    selected.write_h5ad(tmp_path / "private.h5ad")
    evaluation = pd.DataFrame({"panel": ["cfs"], "n_genes": 20, "accuracy": 0.9, "selected_on": "some cells"})
    figures = plt.get_fignums()
    page = report(ad.read_h5ad(tmp_path / "private.h5ad", backed="r"), evaluation=evaluation)
    assert plt.get_fignums() == figures
    assert len(page.images) == 8
    assert all(image.startswith("data:image/png;base64,iVBOR") for image in page.images)
    assert {a["href"][1:] for _, a in page.tags if "href" in a} == {a["id"] for _, a in page.tags if "id" in a}
    assert not re.search("secret-|private.h5ad|https?:", page.source)
    assert str(tmp_path) not in page.source
    expected = [
        "The target differs",
        "with cells as the replicates",
        "repeated 2 times",
        "some cells",
        "training.steps",
    ]
    assert all(text in page.text for text in [*expected, cfs.__version__, *cfs.get.panel(selected)["symbol"]])


@pytest.mark.parametrize(
    ("pvalue", "expected"), [(0.4, "may be noise.* p = 0.4, with donors as"), (np.nan, "too few donors for a p-value")]
)
def test_report_says_when_no_contrast_was_shown(selected, report, pvalue, expected):
    selected.uns["cfs"] |= {"contrast_pvalue": pvalue, "replicates": "donors"}
    text = report(selected, embedding=False).text
    assert re.search(expected, text)
    assert "The target differs" not in text


def test_report_shows_markup_as_text(small, report):
    small.obs[MARKUP] = np.where(small.obs["background"], "<i>ctrl</i>", "{{ 7 * 7 }}")
    small.var_names = [MARKUP, *small.var_names[1:]]
    cfs.tl.select_genes(small, MARKUP, background="<i>ctrl</i>", include=MARKUP, n_genes=1, training=CLOSED_FORM)
    page = report(small)
    assert "script" not in {tag for tag, _ in page.tags}
    assert all(text in page.text for text in (MARKUP, "<i>ctrl</i>", "{{ 7 * 7 }}"))


def test_report_does_without_the_matrix(selected, report):
    selected.X = None
    assert len(report(selected).images) == 6
    del selected.uns["cfs"]["embedding"]  # as in format 1
    page = report(selected)
    assert len(page.images) == 5
    assert "as the panel sees them" not in page.text


@pytest.mark.parametrize("kind", ["h5ad", "zarr"])
@pytest.mark.slow
def test_files_are_the_same_after_a_save(small, tmp_path, report, kind):
    with_genes(small, ["A", "B"], mask_var=np.arange(small.n_vars) < 400, sample_key="donor")
    cfs.tl.stability(small, n_rounds=2)
    getattr(small, f"write_{kind}")(path := tmp_path / f"a.{kind}")
    stored = getattr(ad, f"read_{kind}")(path)
    for writer in (cfs.io.write_panel, cfs.io.write_xenium):
        writer(small, tmp_path / "before.csv", overwrite=True)
        writer(stored, tmp_path / "after.csv", overwrite=True)
        assert (tmp_path / "before.csv").read_text() == (tmp_path / "after.csv").read_text()
    before = report(small)
    with plt.style.context("dark_background"):
        settings, after = dict(plt.rcParams), report(stored)
        assert dict(plt.rcParams) == settings
    assert "400 of 500 genes" in after.text
    assert (after.text, after.images) == (before.text, before.images)
