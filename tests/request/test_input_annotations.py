"""The groups in `obs`, and the names and kinds of the genes in `var`."""

import numpy as np
import pandas as pd
import pytest
import scipy.sparse as sp
from anndata import AnnData
from data_access.test_input_arrays import panel, select

import cfs_sc as cfs
from cfs_sc._request.features import read_features
from cfs_sc._request.gene_classes import technical_genes

TECHNICAL_GENES = """
MT-CO1 MT-ND4L MT-COX1 MT-ATP6 MT-TL1 MT.CO1 MT_CO1 MTRNR2L8 MTATP6P1 mt-Co1 mt-Nd1 mt-Cytb RPS3A RPS4X RPS4Y1 RPS27L
RPL13A RPL36AL RPL22L1 RPLP0 RPSA RPL13AP5 RPL17-C18orf32 RPS10-NUDT3 Rpl13a Rplp1 Rps27rt Rpl9-ps6 Rpl10-ps3 MALAT1
Malat1 NEAT1 RN7SL1 RN7SK Rn45s RNA28S5 RNA5SP202 RNA5-8SN1 RNA18SN5 RNU6-1 RNVU1-7 SNORD3A Snora31 Gm42418 XIST Xist
DDX3Y Ddx3y Eif2s3y KDM5D UTY GRCh38_MT-CO1 mm10___Rps3 MALAT1-1 RPS3_ENSG00000149273
mt-co1 rpl13a Mt-cyb ND1 ND4L COX1 COX2 ATP6 CYTB mt:CoI mt:ND4L mt:lrRNA RpL13A RpS15Aa RpL10Ab RpLP0 lncRNA:roX1
18SrRNA:CR41548 snoRNA:Psi28S-2566 nduo-1 ctc-2 atp-6 rpl-11.1 rps-0 rla-1 rrn-3.1 RPL2B RPP1A RDN37-1 ATMG00020 rpl3.L
"""
OTHER_GENES = """
RPS6KA1 RPS6KB2 RPS6KC1 RPS6KL1 Rps6ka3 RPS19BP1 MT1A MT2A MT3 Mt1 Mt2 MT1A-1 MTOR MTHFD2 MTA1 MTCH1 MTDH MTF1 MTPN
MRPL12 MRPS6 RPA1 RPN1 RP11-34P13.7 RNASE1 RNASEH2A RNF213 SNRPB SNORC SRY-1X DDX3X KDM5C UTP6 ZFYVE16 FAUP CD3D ISG15
RPL34-AS1 RPL37A-DT RPL3L Rpl3l RPL10L RPL39L MtnD MtnA mtd mtl-1 RPP14 RPP30 ATP6V0C COX4I1 NDUFA1 ERCC1 COIL S6k Rox8
"""


@pytest.fixture(scope="module")
def expected(_small):
    return panel(_small)


@pytest.mark.parametrize(
    ("control", "case", "dtype", "background"),
    [
        (True, False, bool, None),
        (True, False, "boolean", None),
        (True, False, "category", None),
        (True, False, object, None),
        (False, True, bool, False),
        (0, 1, int, 0),
        (0, 1, "Int64", "0"),
        (0, 1, float, 0),
        (0, 1, float, "0"),
        ("0", "1", "category", 0),
        ("True", "False", "string", True),
        ("a", "b", object, ["a"]),
        ("a", "b", "string", np.array(["a"])),
    ],
)
def test_any_kind_of_label_marks_the_groups(small, expected, control, case, dtype, background):
    small.obs["group"] = small.obs["background"].map({True: control, False: case}).astype(dtype)
    assert panel(small, background_key="group", background=background) == expected


@pytest.mark.parametrize("labels", [(0, 1), ("True", "False"), ("control", "case")])
def test_a_column_that_is_not_boolean_needs_background(small, labels):
    small.obs["group"] = np.where(small.obs["background"], *labels)
    with pytest.raises(ValueError, match=f"background=.*{labels[0]!r}, {labels[1]!r}"):
        select(small, background_key="group", background=None)


@pytest.mark.parametrize(
    ("options", "error", "message"),
    [
        ({"background_key": "conditon"}, KeyError, "Did you mean 'condition'.*'donor'"),
        ({"sample_key": "Donor"}, KeyError, "sample_key.*Did you mean 'donor'"),
        ({"batch_key": "lane"}, KeyError, "batch_key.*'batch'"),
        ({"layer": "counts"}, KeyError, "Layers: none"),
        ({"gene_symbols": "symbol"}, KeyError, "gene_symbols.*'planted'"),
        ({"background_key": ["condition"]}, TypeError, "must name a column"),
        ({"background": "Healthy"}, ValueError, "Did you mean 'healthy'.*'disease'"),
        ({"background": pd.NA}, ValueError, "not a value.*'healthy'"),
        ({"target": ["disease", "flu"]}, ValueError, "target='flu'.*'disease'"),
        ({"target": "healthy"}, ValueError, "both target and background"),
        ({"background": ["healthy", "disease"]}, ValueError, "target has 0 cells"),
        ({"batch_key": "donor"}, ValueError, "sample_key='donor'"),
        ({"n_genes": 501}, ValueError, "501.*500"),
        ({"rng": -1}, ValueError, "rng must"),
        ({"rng": "seed"}, ValueError, "rng must"),
        ({"drop_technical": "no"}, ValueError, "drop_technical"),
    ],
)
def test_a_wrong_argument_is_explained(small, options, error, message):
    with pytest.raises(error, match=message):
        select(small, **options)


@pytest.mark.parametrize(("missing", "dtype"), [(np.nan, "category"), (None, object), (pd.NA, "string"), ("nan", str)])
@pytest.mark.parametrize("key", ["condition", "donor", "batch"])
def test_cells_with_a_missing_label_are_left_out(small, key, missing, dtype):
    keep = np.arange(small.n_obs) % 7 > 0
    options = {"donor": {"sample_key": "donor"}, "batch": {"batch_key": "batch"}}.get(key, {})
    expected = panel(small[keep].copy(), **options)
    small.obs[key] = pd.Series(np.where(keep, small.obs[key].astype(object), missing), small.obs_names, dtype)
    assert panel(small, **options) == expected


def test_cells_outside_the_target_and_unused_categories_are_left_out(small):
    keep = np.arange(small.n_obs) % 7 > 0
    labels = np.where(keep, small.obs["condition"], "other")
    small.obs["condition"] = pd.Categorical(labels, ["unused", "other", "disease", "healthy"])
    assert panel(small, target="disease") == panel(small[keep].copy())
    with pytest.raises(ValueError, match="'unused' is not a value"):
        select(small, target="unused")


def test_several_values_make_up_a_group(small, expected):
    controls = small.obs["donor"][small.obs["background"]].unique()
    small.obs["group"] = np.where(small.obs["background"], small.obs["donor"], "disease")
    assert panel(small, background_key="group", background=controls) == expected


def test_a_small_group_is_refused_with_both_numbers(small):
    with pytest.raises(ValueError, match="background has 7 cells, and at least 20"):
        select(small[293:].copy())


def test_a_column_of_barcodes_is_not_taken_for_donors(small):
    small.obs["barcode"] = small.obs_names
    with pytest.raises(ValueError, match="600 values for 600 cells"):
        select(small, sample_key="barcode")


def test_technical_genes_are_told_from_their_namesakes():
    technical, others = (pd.Index(names.split()) for names in (TECHNICAL_GENES, OTHER_GENES))
    for names, expected in ((technical, True), (others.append(pd.Index(["COX2"])), False)):
        symbols = read_features(pd.DataFrame(index=names), names).symbols
        assert names[technical_genes(symbols) != expected].tolist() == []


@pytest.mark.parametrize("where", ["index", "feature_name", "Symbol", "hgnc_symbol"])
def test_technical_genes_play_no_part(small, expected, where):
    symbols = small.var_names.to_numpy(object, copy=True)
    symbols[expected[:3]] = ["MT-CO1", "Rps3a1", "XIST"]
    small.var_names = symbols if where == "index" else [f"ENSG{i:011}" for i in range(small.n_vars)]
    if where != "index":
        small.var[where] = pd.Categorical(symbols)
    chosen = panel(small)
    assert not set(chosen) & set(expected[:3])
    assert panel(small, drop_technical=False) == expected
    scaled = small.X.toarray()
    scaled[300:, expected[:3]] *= 50
    small.X = sp.csr_matrix(scaled)
    assert panel(small) == chosen


@pytest.fixture
def with_antibodies(small):
    counts = np.random.default_rng(0).poisson(np.where(small.obs[["background"]], 50, 5000), (small.n_obs, 4))
    counts[:, 1::2] = counts[::-1, 1::2]
    var = pd.DataFrame(
        {"feature_types": pd.Categorical(["Gene Expression"] * small.n_vars + ["Antibody Capture"] * 4)},
        index=[*small.var_names, "CD3", "CD4", "CD8", "CD19"],
    )
    return AnnData(sp.hstack([small.X, sp.csr_matrix(counts)], format="csr").astype(np.float32), small.obs, var)


def test_antibodies_stay_out_of_the_depth_and_the_panel(small, with_antibodies):
    select(small)
    select(with_antibodies)
    pd.testing.assert_frame_equal(cfs.get.panel(with_antibodies), cfs.get.panel(small), atol=1e-4)
    assert with_antibodies.var["cfs_score"].iloc[-4:].isna().all()
    assert with_antibodies.uns["cfs"]["preprocessing"] == small.uns["cfs"]["preprocessing"]


def test_a_feature_of_no_type_is_a_gene(with_antibodies, expected):
    with_antibodies.var.loc[with_antibodies.var_names[expected], "feature_types"] = np.nan
    assert panel(with_antibodies) == expected


def test_antibodies_can_be_asked_for(with_antibodies):
    assert panel(with_antibodies, include="CD4")[0] == 501
    antibodies = with_antibodies.var["feature_types"] == "Antibody Capture"
    assert min(panel(with_antibodies, mask_var=antibodies, n_genes=2)) >= 500


def test_centred_antibodies_beside_logged_genes_are_not_scaled_data(with_antibodies):
    expected = panel(with_antibodies)
    values = np.log1p(with_antibodies.X.toarray())
    values[:, -4:] -= values[:, -4:].mean(axis=0)
    with_antibodies.X = sp.csr_matrix(values)
    assert panel(with_antibodies) == expected


@pytest.mark.filterwarnings("ignore:Variable names are not unique")
def test_duplicate_names_work(small, expected):
    small.var_names = [f"gene{i // 2}" for i in range(small.n_vars)]
    select(small)
    assert np.flatnonzero(small.var["cfs_selected"]).tolist() == sorted(expected)
    with pytest.raises(ValueError, match=r"'gene3' is ambiguous.*var_names_make_unique"):
        select(small, include="gene3")
