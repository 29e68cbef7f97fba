"""Studies as converters, portals and concatenation leave them."""

import anndata as ad
import numpy as np
import pandas as pd
import pytest
import scanpy as sc
import scipy.sparse as sp
from data_access.test_input_arrays import panel, select, with_matrix
from data_access.test_input_values import ambient_corrected, encoded
from hypothesis import given, settings
from hypothesis import strategies as st

import cfs_sc as cfs
from cfs_sc._request.features import read_features

SYMBOLS = [
    "MT-CO1",
    "NKX2-1",
    "HLA-DRB1",
    "RP11-34P13.7",
    "ERCC1",
    "7SK",
    *(f"{a}{b}X1" for a in "ABCDEFGH" for b in "KLMNOPQR"),
]
IDS = [f"ENSG{i:011}" for i in range(len(SYMBOLS))]
NUMBERS = [str(i) for i in range(len(SYMBOLS))]


def features(index, **columns):
    var = pd.DataFrame(columns, index)
    return read_features(var, var.index)


def joined(pattern):
    return [pattern.format(symbol=symbol, id=id_) for symbol, id_ in zip(SYMBOLS, IDS, strict=True)]


@pytest.fixture(scope="module")
def expected(_small):
    return panel(_small)


@pytest.mark.parametrize(
    "pattern",
    ["{symbol}_{id}", "{symbol}-{id}", "{id}_{symbol}", "{id}|{symbol}", "{symbol} ({id})", "mm10___{symbol}_{id}"],
)
def test_a_name_that_holds_both_is_split(pattern):
    names = features(joined(pattern))
    assert (names.symbols.tolist(), names.ensembl_ids.tolist()) == (SYMBOLS, IDS)


@settings(max_examples=40, derandomize=True, deadline=None)
@given(
    st.sampled_from(
        ["", "GRCh38---", "GRCh38_", "hg19_", "Mmul_10__", "Sscrofa11.1-", "my_genome___", "rna:", "gene-"]
    ),
    st.sampled_from(["features", "_index", "feature_name-0", "V2", "Symbol"]),
    st.sampled_from(["symbols", "ids", "numbers", "placeholders"]),
    st.sampled_from([object, "category", "string"]),
)
def test_symbols_and_ids_are_found_wherever_they_are(prefix, heading, index, dtype):
    symbols, ids = joined(prefix + "{symbol}"), joined(prefix + "{id}")
    var = pd.DataFrame(
        {
            "description": [f"the protein number {i}" for i in NUMBERS],
            "uniprot": [f"P{10000 + int(i)}" for i in NUMBERS],
            "chromosome": "chr1",
            heading: symbols,
            "anything": ids,
            "mouse_orthologue_name": [symbol.title() for symbol in SYMBOLS],
            "mouse_id": [id_.replace("ENSG", "ENSMUSG") for id_ in IDS],
        },
        {"symbols": symbols, "ids": ids, "numbers": NUMBERS, "placeholders": [f"gene_{i}" for i in NUMBERS]}[index],
    ).astype(dtype)
    names = read_features(var, var.index)
    assert (names.symbols.tolist(), names.ensembl_ids.tolist(), names.is_gene.all()) == (SYMBOLS, IDS, True)


@pytest.mark.parametrize("spell", ["{}|7157".format, "{}__chr17".format, str.encode])
def test_other_spellings_of_a_symbol(spell):
    assert features(NUMBERS, name=list(map(spell, SYMBOLS))).symbols.tolist() == SYMBOLS


def test_a_gene_without_a_symbol_keeps_its_id():
    mixed = [id_ if i % 2 else f"{symbol}_{id_}" for i, (symbol, id_) in enumerate(zip(SYMBOLS, IDS, strict=True))]
    assert features(IDS, feature_name=mixed).symbols[:4].tolist() == ["MT-CO1", IDS[1], "HLA-DRB1", IDS[3]]


def test_columns_that_an_outer_join_split_are_put_together():
    columns = {"gene_name-0": SYMBOLS[:50] + [None] * 20, "gene_name-1": [None] * 10 + SYMBOLS[10:]}
    assert features(IDS, **columns).symbols.tolist() == SYMBOLS


def test_only_a_number_that_makes_a_name_unique_is_dropped():
    index = ["SRGN", "SRGN-1", "SRGN-2", "TBCE", "TBCE.1", "NKX2-1", "H1-2", "H1", "AC004556.1", "MATR3-1"]
    assert features(index).symbols.tolist() == ["SRGN"] * 3 + ["TBCE"] * 2 + index[5:]
    assert features(index, name=[*index[:-1], "MATR3"]).symbols[-1] == "MATR3"


@pytest.mark.parametrize(
    "name",
    [
        "ERCC-00002",
        "ERCC_00002",
        "gSpikein-ERCC-00130",
        "Negative1",
        "SystemControl12",
        "NegControlProbe_00042",
        "BLANK_0006",
        "Blank-3",
        "CD3_TotalSeqB",
        "ADT-CD4",
        "AB_CD80",
        "Hashtag1",
        "STAT1_sg2",
        "chr1:100-600",
        "__no_feature",
    ],
)
def test_what_is_not_a_gene_is_known_by_name(name):
    assert features([*SYMBOLS, name]).is_gene.tolist() == [True] * len(SYMBOLS) + [False]


@pytest.mark.parametrize(
    ("heading", "gene", "other", "is_gene"),
    [
        ("feature_types", "GEX", "ADT", False),
        ("feature_types-0", "Gene Expression", "Antibody Capture", False),
        ("Type", "Gene Expression", "Custom", False),
        ("feature_biotype", "gene", "spike-in", False),
        ("is_spike", False, True, False),
        ("modality", "rna", "prot", False),
        ("feature_type", "protein_coding", "lncRNA", True),
        ("type", "gene", "pseudogene", True),
        ("location", "Membrane", "protein", True),
    ],
)
def test_a_column_of_assays_is_known_by_its_values(heading, gene, other, is_gene):
    names = features(SYMBOLS, **{heading: [gene] * 60 + [other] * 10})
    assert names.is_gene.tolist() == [True] * 60 + [is_gene] * 10


def test_spike_ins_change_nothing(small, expected):
    counts = np.random.default_rng(0).poisson(np.where(small.obs[["background"]], 20, 200), (small.n_obs, 10))
    var = pd.DataFrame(index=[*small.var_names, *(f"ERCC-{i:05}" for i in range(10))])
    assert panel(ad.AnnData(sp.hstack([small.X, sp.csr_matrix(counts)], "csr"), small.obs, var)) == expected


@pytest.mark.parametrize(("pattern", "warned"), [("{}", True), ("probe_{}", True), ("{1}{0}", False)])
def test_a_transcriptome_without_symbols_is_warned_of(log, pattern, warned):
    adata = cfs.datasets.simulate(100, 100, 5000)
    adata.var_names = [pattern.format(i, "ABCDEFGHIJKLM"[i % 13] + "NOPQRSTUVWX"[i % 11]) for i in range(5000)]
    select(adata, sample_key=False)
    assert ("do not look like symbols" in log.getvalue()) == warned


def test_genes_that_cellxgene_zeroed_point_to_raw(small, log):
    values = small.X.toarray()
    values[:, :3] = 0
    small.X, small.var["feature_is_filtered"] = values, np.arange(small.n_vars) < 3
    select(small)
    assert "3 genes are zero in X" in log.getvalue()
    assert "adata.raw.to_adata()" in log.getvalue()


@pytest.mark.parametrize("which", ["controls", "one donor", "any cells"])
@pytest.mark.parametrize("first", [(None, None), (1e6, 2)])
@pytest.mark.parametrize("second", [(1e4, np.e), (1e4, None), (None, 10)])
def test_parts_that_were_normalised_differently_are_each_read_rightly(small, expected, which, first, second):
    cells = {"controls": small.obs["background"], "one donor": small.obs["donor"] == small.obs["donor"].iloc[0]}
    cells = np.asarray(cells.get(which, np.arange(small.n_obs) % 3 == 0))[:, None]
    values = np.where(cells, encoded(small.X, *second), encoded(small.X, *first)).astype(np.float32)
    assert panel(with_matrix(small, values)) == expected


def test_rounded_counts_per_million_are_not_counts(small, expected):
    values = np.where(small.obs[["background"]], encoded(small.X, 1e6, None).round(), small.X.toarray())
    assert panel(with_matrix(small, values)) == expected


@pytest.mark.parametrize("patients", [lambda counts: counts, ambient_corrected])
def test_a_part_whose_counts_are_lost_is_refused_by_name(small, patients):
    controls = encoded(ambient_corrected(small.X), 1e4, np.e)
    values = np.where(small.obs[["background"]], controls, patients(small.X).toarray())
    with pytest.raises(ValueError, match=r"not all normalised alike.*logged in group 'healthy'"):
        select(with_matrix(small, values))


@pytest.mark.parametrize("base", [1.5, 5])
def test_the_recorded_base_is_honoured(small, expected, base):
    sc.pp.normalize_total(small)
    sc.pp.log1p(small, base=base)
    assert panel(small) == expected


def test_values_logged_twice_are_recovered_and_warned_of(small, expected, log):
    assert panel(with_matrix(small, np.log1p(encoded(small.X, 1e4, np.e)))) == expected
    assert "logged twice" in log.getvalue()


@pytest.mark.parametrize(
    "change",
    [
        lambda x: encoded(sp.csr_matrix(encoded(x, 1e4, np.e)), 1e4, np.e),
        lambda x: np.sqrt(encoded(x, 1e4, None)),
        lambda x: np.arcsinh(encoded(x, 1e4, None) / 5),
        lambda x: encoded(ambient_corrected(x), 1e6, None),
    ],
)
def test_counts_that_cannot_be_recovered_are_warned_of(small, log, change):
    select(with_matrix(small, change(small.X)))
    assert "cannot be recovered" in log.getvalue()


def common_genes(adata, count):
    return adata.var_names[(np.mean(adata.X.toarray() > 0, axis=0) > 0.5) & ~adata.var["planted"]][:count].tolist()


@pytest.mark.parametrize(("which", "count"), [("controls", 2), ("controls", 8), ("some patients", 8)])
def test_genes_that_joined_studies_spell_differently_are_left_out(small, log, which, count):
    old = common_genes(small, count)
    cells = small.obs["background"]
    if which == "some patients":
        cells = small.obs["donor"].isin(small.obs["donor"][~cells].unique()[:3])
    other = small[cells].copy()
    other.var_names = [f"{name}old" if name in old else name for name in other.var_names]
    adata = ad.concat([small[~cells], other], join="outer")
    select(adata, sample_key="donor")
    assert adata.var.loc[old + [f"{name}old" for name in old], "cfs_score"].isna().all()
    assert repr(old[0]) in log.getvalue()


def test_genes_that_are_really_switched_off_or_on_are_chosen(small, log):
    on, *off = common_genes(small, 7)
    values, controls = pd.DataFrame(small.X.toarray(), small.obs_names, small.var_names), small.obs["background"]
    values.loc[~controls, off] = values.loc[controls, on] = 0
    small.X = values.to_numpy()
    select(small, sample_key=False, n_genes=40, n_context=0)
    assert small.var.loc[[on, *off], "cfs_selected"].all()
    assert log.getvalue() == ""


@pytest.mark.parametrize("label", ["NA", "N/A", "None", "none", "null", "unknown", " ", "#N/A", "-2147483648"])
def test_a_missing_label_never_becomes_the_target(small, log, label):
    lost = small.obs["background"] & (np.arange(small.n_obs) % 2 == 0)
    small.obs["condition"] = np.where(lost, label, small.obs["condition"])
    select(small)
    assert small.uns["cfs"]["preprocessing"]["n_target"] == 300
    assert f"{lost.sum()} cells whose label" in log.getvalue()


def test_the_smallest_integer_is_missing(small):
    small.obs["condition"] = np.where(np.arange(600) % 10, ~small.obs["background"], np.iinfo(np.int32).min)
    select(small, background=0)
    assert small.uns["cfs"]["preprocessing"]["n_target"] == 270


def test_a_label_that_is_named_is_real(small, expected):
    small.obs["condition"] = np.where(small.obs["background"], "none", "drug")
    assert panel(small, background="none") == expected
    select(small, background="none")
    assert cfs.tl.stability(small, n_rounds=2, inplace=False)["frequency"].iloc[0] == 1
    selector = cfs.ContrastiveSelector("none").fit(small.X, small.obs["condition"])
    assert set(selector.get_support(indices=True)) == set(expected)


def test_controls_that_are_spelt_differently_are_refused(small):
    small.obs["condition"] = np.where(np.arange(600) >= 550, "Healthy ", small.obs["condition"])
    with pytest.raises(ValueError, match=r"also holds 'Healthy '.*background="):
        select(small)


def test_too_few_donors_are_counted(small, log):
    small.obs["donor"] = small.obs["condition"].astype(str) + (np.arange(600) % 2).astype(str)
    select(small, sample_key="donor")
    assert "the target has 2 and the background 2. It takes three" in log.getvalue()


def test_batches_are_named_when_they_leave_too_few_donors(small, log):
    number = np.arange(600) % 4
    small.obs["donor"] = small.obs["condition"].astype(str) + number.astype(str)
    small.obs["batch"] = number
    select(small, sample_key="donor", batch_key="batch")
    assert "the target has 4 and the background 4, but donors are compared only within a batch" in log.getvalue()


def outdated(adata, how):
    if how == "renamed":
        adata.var_names = "new" + adata.var_names
    elif how == "names shuffled":
        adata.var_names = adata.var_names[::-1]
    elif how == "dropped":
        adata = adata[:, adata.var["cfs_rank"] != 3].copy()
    else:
        other = adata.copy()
        select(other, n_genes=5, rng=1)
        adata = ad.concat([adata, other], merge=how, uns_merge=how, index_unique="-")
    return adata


@pytest.mark.parametrize("how", ["renamed", "names shuffled", "dropped", "first", "same", "unique"])
def test_an_outdated_panel_is_refused_and_can_be_replaced(selected, tmp_path, how):
    adata = outdated(selected, how)
    for use in (cfs.get.panel, cfs.pl.panel, cfs.tl.stability, lambda a: cfs.io.write_xenium(a, tmp_path / "x.csv")):
        with pytest.raises(ValueError, match="select_genes again"):
            use(adata)
    select(adata, n_genes=4)
    assert len(cfs.get.panel(adata)) == 4


def test_a_column_that_a_join_left_does_not_block_a_selection(selected):
    del selected.uns["cfs"], selected.var["cfs_rank"], selected.var["cfs_score"]
    select(selected, n_genes=4)
    assert selected.var["cfs_selected"].sum() == 4


@pytest.mark.parametrize("suffixes", [("rank", "score"), ("selected", "score"), ("selected",)])
def test_the_users_own_columns_are_not_taken_for_a_remnant(small, suffixes):
    for suffix in suffixes:
        small.var[f"gene_{suffix}"] = 1.0
    with pytest.raises(ValueError, match="would be lost"):
        select(small, key_added="gene")


def test_an_object_cut_down_to_the_panel_shows_it_but_cannot_test_it(selected):
    cut = selected[:, selected.var["cfs_selected"]].copy()
    pd.testing.assert_frame_equal(cfs.get.panel(cut), cfs.get.panel(selected))
    with pytest.raises(ValueError, match="lost some of the genes"):
        cfs.tl.stability(cut)
