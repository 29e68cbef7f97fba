"""What the loaders make of files that are already there."""

import sys

import anndata as ad
import generated_studies as generated
import numpy as np
import pandas as pd
import pytest
import scanpy as sc
import scipy.sparse as sp

import cfs_sc as cfs
from cfs_sc.datasets import _counts, _epithelial, _leukemia, _mice, _mnist, _smartphone

COUNTS, SCALED = ["aml", "epithelial", "leukemia"], ["grassy_mnist", "mice_protein", "smartphone"]


@pytest.fixture(autouse=True)
def folder(tmp_path):
    with generated.installed(tmp_path):
        yield tmp_path


@pytest.mark.parametrize("name", COUNTS + SCALED)
def test_every_loader_has_one_form_and_writes_nothing(name, folder, tmp_path_factory):
    before = sorted(folder.rglob("*"))
    adata = getattr(cfs.datasets, name)()
    assert sorted(folder.rglob("*")) == before
    assert type(adata.X) is (sp.csr_matrix if name in COUNTS else np.ndarray)
    assert adata.X.dtype == np.float32
    assert not adata.is_view
    assert adata.obs_names.is_unique
    assert adata.var_names.is_unique
    assert adata.obs["background"].dtype == bool
    assert adata.obs.notna().all(axis=None)
    for column in ("condition", "label"):
        groups = pd.crosstab(adata.obs[column], adata.obs["background"], dropna=False)
        assert ((groups > 0).sum(axis=1) == 1).all()
        assert (groups[True] > 0).sum() == 1
    adata.write_h5ad(path := tmp_path_factory.mktemp("saved") / "study.h5ad")
    assert ad.read_h5ad(path).obs.astype(str).equals(adata.obs.astype(str))


def test_the_default_cache_is_read_at_each_call(folder):
    assert "P0_N" in cfs.datasets.mice_protein().var_names
    (other := folder / "other").mkdir()
    generated.mice_table().rename(columns={"P0_N": "new_N"}).to_csv(other / _mice.TABLE.name, index=False)
    sc.settings.datasetdir = other
    assert "new_N" in cfs.datasets.mice_protein().var_names
    assert "P0_N" in cfs.datasets.mice_protein(cache=str(folder)).var_names


@pytest.mark.parametrize(
    ("name", "file"),
    [
        ("epithelial", _epithelial.TABLE),
        ("leukemia", _leukemia.FILES["post_transplant"]),
        ("grassy_mnist", _mnist.LABELS),
        ("mice_protein", _mice.TABLE),
        ("smartphone", _smartphone.TABLE),
    ],
)
@pytest.mark.parametrize("share", [0, 0.5])
def test_a_users_broken_file_is_named_and_kept(name, file, share, folder):
    content = generated.files()[file.name]
    (path := folder / file.name).write_bytes(cut := content[: int(share * len(content))])
    with pytest.raises(ValueError, match="Cannot use") as error:
        getattr(cfs.datasets, name)()
    assert str(path) in str(error.value)
    assert file.url in str(error.value)
    assert path.read_bytes() == cut


@pytest.mark.parametrize(
    "options",
    [{"index_label": False}, {}, {"index_label": "Gene"}, {"lineterminator": "\r\n"}, {"quoting": 2}],
    ids=["header one field short", "empty corner", "named corner", "crlf", "quoted"],
)
def test_epithelial_counts_stay_with_their_cells(options, folder):
    table = generated.epithelial_table()
    (folder / _epithelial.NAME).write_bytes(generated.zipped(table.to_csv(sep="\t", **options)))
    adata = cfs.datasets.epithelial()
    kept = table.T[~table.columns.str.contains("Day3")]
    assert list(adata.obs_names) == list(kept.index)
    assert list(adata.var_names) == list(kept.columns)
    np.testing.assert_array_equal(adata.X.toarray(), kept)
    assert adata.obs.loc["B2_ACGT1_Control_Enterocyte.Progenitor"].to_dict() == {
        "background": True,
        "label": "Control",
        "batch": "B2",
        "condition": "Control",
        "cell_type": "Enterocyte.Progenitor",
    }


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda table: table[:-1], "299 genes, not 300"),
        (lambda table: table.iloc[:, 1:], "199 Control cells, not 200"),
        (lambda table: table.rename(columns={table.columns[0]: "cell"}), "not named batch_barcode.*'cell'"),
    ],
)
def test_another_table_is_not_taken_for_the_epithelial_one(change, message, folder):
    (folder / _epithelial.NAME).write_bytes(generated.zipped(change(generated.epithelial_table()).to_csv(sep="\t")))
    with pytest.raises(ValueError, match=message):
        cfs.datasets.epithelial()


@pytest.mark.parametrize("block_lines", [1, 2, 3, 1000])
@pytest.mark.parametrize("end", ["", "\n", "\n\n \n\t\t\t\n"])
def test_counts_do_not_depend_on_where_blocks_end(block_lines, end, folder, monkeypatch):
    monkeypatch.setattr(_counts, "BLOCK_LINES", block_lines)
    (path := folder / "table.gz").write_bytes(generated.zipped("a\tb\tc\n1\t0\t0\t0\nNA\t10\t0\t305\nx\t1\t2\t3" + end))
    adata = _counts.read_counts(path)
    assert list(adata.var_names) == ["1", "NA", "x"]
    assert adata.X.T.toarray().tolist() == [[0, 0, 0], [10, 0, 305], [1, 2, 3]]
    assert adata.X.nnz == 5


@pytest.mark.parametrize("line", ["y\t1", "y\t1\t2\t3", "y\t1\t", "y\t\t1", "y\t1.5\t2", "y\t-1\t2", "y\tNA\t2", "y"])
def test_a_bad_line_of_counts_is_named(line, folder):
    (path := folder / "table.gz").write_bytes(generated.zipped(f"a\tb\nx\t0\t1\n{line}\nz\t1\t1\n"))
    with pytest.raises(ValueError, match="lines 2 to 4 are not each a gene's name and a tab-separated whole"):
        _counts.read_counts(path)


def test_leukemia_keeps_each_samples_counts_and_every_gene():
    adata = cfs.datasets.leukemia()
    for name in _leukemia.FILES:
        np.testing.assert_array_equal(adata[adata.obs["label"] == name].X.toarray(), generated.leukemia_counts(name))
    assert adata.var["gene_ids"].iloc[2] == "ENSG00000000002"
    detected = adata.to_df().groupby(adata.obs["label"], observed=True).any().all()
    assert list(adata.var["in_all_samples"]) == list(detected)
    assert not adata.var["in_all_samples"]["gene7"]


@pytest.mark.parametrize(
    ("start", "leave_out", "message"), [(1, None, "199 cells, not 200"), (0, "genes.tsv", "genes")]
)
def test_another_archive_is_not_taken_for_a_leukemia_sample(start, leave_out, message, folder):
    archive = generated.leukemia_archive(generated.leukemia_counts("healthy")[start:], leave_out)
    (folder / _leukemia.FILES["healthy"].name).write_bytes(archive)
    with pytest.raises(ValueError, match=message):
        cfs.datasets.leukemia()


def test_aml_joins_the_authors_calls_by_cell_name(folder):
    obs = cfs.datasets.aml().obs
    calls = pd.read_table(folder / "GSM3587932_AML328-D0.anno.txt.gz", index_col=0)
    assert list(obs.loc[calls.index, "malignancy"]) == list(calls["PredictionRefined"])
    assert set(obs.loc[calls.index, "label"]) == {"AML328"}
    assert set(obs.loc[obs["background"], "donor"]) == {"BM1", "BM2", "BM3"}


def test_smartphone_scales_each_feature_and_names_the_activities():
    adata, table = cfs.datasets.smartphone(), generated.smartphone_table().drop(columns="Class")
    np.testing.assert_allclose(adata.X, (table - table.min()) / (table.max() - table.min()), atol=1e-6)
    assert list(adata.obs["label"][[*"0345"]]) == ["WALKING", "SITTING", "STANDING", "LAYING"]
    assert list(adata.obs["background"][:6]) == [False] * 5 + [True]


@pytest.mark.parametrize(("split", "target", "background"), [("text", "CS", "c-SC-s"), ("table", "SC", "c-CS-s")])
def test_mice_are_filled_and_scaled_before_they_are_split(split, target, background):
    adata = cfs.datasets.mice_protein(split=split)
    table = generated.mice_table().set_index("MouseID").filter(like="_N")
    scaled = (table.fillna(table.mean()) - table.min()) / (table.max() - table.min())
    np.testing.assert_allclose(adata.X, scaled.loc[adata.obs_names], atol=1e-6)
    labels = adata.obs.groupby("background")["label"].unique()
    assert set(labels[True]) == {background}
    assert set(labels[False]) == {f"{genotype}-{target}-{drug}" for genotype in "ct" for drug in "ms"}


def test_an_unknown_split_lists_the_known_ones():
    with pytest.raises(ValueError, match="'text', 'table', not 'paper'"):
        cfs.datasets.mice_protein(split="paper")


@pytest.mark.parametrize(
    "options",
    [
        {"sep": ";", "decimal": ","},
        {"decimal": ","},
        {"sep": "\t"},
        {"encoding": "utf-8-sig", "lineterminator": "\r\n"},
        {"quoting": 1},
        {"na_rep": " "},
    ],
    ids=str,
)
def test_the_mice_table_reads_as_spreadsheets_save_it(options, folder):
    plain, table = cfs.datasets.mice_protein(), generated.mice_table()
    with_empty_rows = table.reindex(range(len(table) + 3))
    with_empty_rows.to_csv(folder / _mice.TABLE.name, **{"index": False} | options)
    adata = cfs.datasets.mice_protein()
    pd.testing.assert_frame_equal(adata.to_df(), plain.to_df())
    pd.testing.assert_frame_equal(adata.obs, plain.obs)


@pytest.mark.parametrize(
    ("rows", "column", "value", "message"),
    [
        (4, "P1_N", "#VALUE!", "P1_N in row 300_5 is '#VALUE!', which is not a number"),
        (4, "P1_N", "inf", "P1_N in row 300_5 is 'inf'"),
        (4, "class", "c-CS", "class in row 300_5 is 'c-CS', which is not one of 'c-CS-m'"),
        (4, "MouseID", "300_1", "1,079 distinct values of MouseID"),
        (slice(None), "P1_N", None, "column 'P1_N' is empty"),
        (slice(None), "extra_N", 1, "78 protein columns, not 77"),
    ],
)
def test_a_bad_value_in_the_mice_table_is_named(rows, column, value, message, folder):
    table = generated.mice_table().astype(object)
    table.loc[rows, column] = value
    table.to_csv(folder / _mice.TABLE.name, index=False)
    with pytest.raises(ValueError, match=message):
        cfs.datasets.mice_protein()


def test_a_title_above_the_mice_table_is_named(folder):
    (folder / _mice.TABLE.name).write_bytes(b"Proteins" + b"," * 81 + b"\n" + generated.files()[_mice.TABLE.name])
    with pytest.raises(ValueError, match="first line lacks 'MouseID', 'class', and has 'Proteins'"):
        cfs.datasets.mice_protein()


def test_grass_adds_to_plain_digits_in_proportion_to_its_scale():
    plain, default, heavy = cfs.datasets.grassy_mnist(0), cfs.datasets.grassy_mnist(), cfs.datasets.grassy_mnist(4)
    (images, labels), target = generated.digits(), ~plain.obs["background"].to_numpy()
    np.testing.assert_allclose(plain.X[target], images.reshape(-1, 784) / 255, atol=1e-6)
    assert list(plain.obs["label"][target]) == list(labels.astype(str))
    assert not plain.X[~target].any()
    grass = default.X - plain.X
    np.testing.assert_allclose(grass.min(axis=1), 0, atol=1e-5)
    np.testing.assert_allclose(grass.max(axis=1), 2, atol=1e-5)
    np.testing.assert_allclose(heavy.X - plain.X, 2 * grass, atol=1e-5)
    assert plain.var.loc["pixel30"].to_dict() == {"row": 1, "column": 2}


def test_the_seed_decides_the_crops():
    first = cfs.datasets.grassy_mnist(rng=1).X
    np.testing.assert_array_equal(first, cfs.datasets.grassy_mnist(rng=np.random.default_rng(1)).X)
    assert not np.allclose(first, cfs.datasets.grassy_mnist().X)


def test_the_groups_share_no_part_of_the_photo(monkeypatch):
    photo = np.random.default_rng(0).integers(256, size=(512, 512), dtype=np.uint8)
    photo[:, :256] = 0
    monkeypatch.setattr("skimage.data.grass", lambda: photo)
    adata = cfs.datasets.grassy_mnist()
    assert list((adata.X != cfs.datasets.grassy_mnist(0).X).any(axis=1)) == list(adata.obs["background"])


@pytest.mark.parametrize("scale", [-1, np.nan, np.inf, "2"])
def test_a_bad_scale_is_refused(scale):
    with pytest.raises(ValueError, match="scale must be a number"):
        cfs.datasets.grassy_mnist(scale)


def test_a_missing_scikit_image_names_what_to_install(monkeypatch):
    monkeypatch.setitem(sys.modules, "skimage.data", None)
    with pytest.raises(ImportError, match="pip install scikit-image"):
        cfs.datasets.grassy_mnist()
