"""`cfs.io.read_genes`."""

import json
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import cfs_sc as cfs

SHARED = Path(__file__).parents[3] / "shared"
GENES = ["CD3D", "CD14", "MARCH1"]
IDS = ["ENSG00000167286", "ENSG00000170458", "ENSG00000145416"]
PAIRS = [list(pair) for pair in zip(GENES, IDS, strict=True)]


@pytest.fixture
def read(tmp_path):
    def read_text(text, column=None):
        (tmp_path / "list.csv").write_bytes(text.encode())
        return cfs.io.read_genes(tmp_path / "list.csv", column=column)["symbol"].tolist()

    return read_text


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize(
    "text",
    [
        "CD3D\nCD14\nMARCH1",
        "CD3D\rCD14\rMARCH1\r",
        "# T cells\n CD3D\xa0\n\n#LYZ\nCD14 \n'MARCH1\n",
        '\ufeffGene Symbol\r\n"CD3D"\r\nCD14\r\n="MARCH1"\r\n\r\n',
        "sep=;\nScore;Gene;Note\n0,5;CD3D;with LYZ, NKG7\n;;\n1,5;CD14;\n2;MARCH1;\n",
        "#gene\tscore\nCD3D\t1\nCD14\t2\n#gene\tscore\nMARCH1\t3\n",
        '"","x"\n"1","CD3D"\n"2","CD14"\n"3","MARCH1"\n',
        'gene,symbol,backup_1\nCD3D,CD3D,LYZ\nCD14,CD14,"NKG7"\nMARCH1,MARCH1,\n',
        "Genes of interest,,\nCD3D,,\nCD14,,\nMARCH1,,\n",
        "CD3D, CD14, MARCH1\n",
        "CD3D CD14 MARCH1\n",
        "name,type\nCD3D,gene\nCD14,gene\nMARCH1,gene\n",
    ],
)
def test_lists_as_people_save_them(read, text):
    assert read(text) == GENES


@pytest.mark.parametrize(
    ("text", "skipped"),
    [
        ("Panel for May,\n\nGene,Note\nCD3D,a\nCD14,b\nMARCH1,c\n", "'Panel for May'"),
        ("T cell,CD3D\nmonocyte,CD14\n,MARCH1\n", "'T cell', 'monocyte'"),
        (",logfc\nCD3D,1\nCD14,2\nMARCH1,3\n", "'logfc'"),
    ],
)
def test_text_that_is_passed_over_is_named(read, text, skipped):
    with pytest.warns(UserWarning, match=skipped):
        assert read(text) == GENES


def test_a_column_can_be_chosen(read):
    assert read("Old,New\nLYZ,CD3D\nNKG7,CD14\n", column="new") == GENES[:2]
    assert read("LYZ,CD3D\nNKG7,CD14\n", column="2") == GENES[:2]
    with pytest.raises(ValueError, match="no column is headed 'newer'"):
        read("Old,New\nLYZ,CD3D\n", column="newer")


def test_a_misspelt_first_gene_is_not_taken_for_a_heading(read):
    assert read("CD3X\nsep-1\n") == ["CD3X", "sep-1"]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        *(
            (f"gene\nCD3D\n{date}\n", "line 3 .* Excel")
            for date in ("1-Mar", "Sep-02", "2024-03-01", "01. Mrz", "45352")
        ),
        ("CD3D\n#N/A\n", "line 2 .*#N/A.* spreadsheet error"),
        ("CD3D,LYZ\nCD14,NKG7\n", "columns 1, 2 could each hold the genes.*column="),
        ("Up genes,Down genes\nCD3D,LYZ\n", "could each hold the genes"),
        ("CD3D\ngene\nCD14\n", "line 1 has 'CD3D' outside"),
        ("gene\nCD3D\nCD14,LYZ\n", "line 3 has 'LYZ' outside"),
        ("gene,note\nCD3D,a\n,LYZ\n", "line 3 .* has no gene"),
        ('gene,note\nCD3D,"open\nCD14,b\n', "not valid CSV"),
        ("gene\n", "no genes"),
        ("", "no genes"),
    ],
)
def test_doubtful_lists_are_refused(read, text, message):
    with pytest.raises(ValueError, match=message):
        read(text)


@settings(max_examples=60, derandomize=True, deadline=None)
@given(
    st.sampled_from([",", ";", "\t", ", "]),
    st.sampled_from([None, "Gene", "Genes", "gene_name", "Gene symbol"]),
    st.sampled_from(["Ensembl ID", "Ensemble ID", "gene_id", "anything"]),
    st.permutations(range(3)),
    st.sampled_from(["\n", "\r\n"]),
)
def test_symbols_and_ids_are_read_from_any_layout(tmp_path_factory, mark, symbol, id_, order, ending):
    rows = [[symbol, id_, "Probe sets"]] * bool(symbol) + [[gene, f"{gene_id}.4", "8"] for gene, gene_id in PAIRS]
    path = tmp_path_factory.mktemp("list") / "genes.csv"
    path.write_bytes(ending.join(mark.join(row[i] for i in order) for row in rows).encode())
    assert cfs.io.read_genes(path).to_numpy().tolist() == PAIRS


def test_a_xenium_panel_file(tmp_path):
    targets = [{"type": {"descriptor": "gene", "data": {"name": gene, "id": gene_id}}} for gene, gene_id in PAIRS]
    targets.append({"type": {"descriptor": "negative_control", "data": {"name": "NegControlProbe_00002"}}})
    (path := tmp_path / "gene_panel.json").write_text(json.dumps({"payload": {"targets": targets}}))
    assert cfs.io.read_genes(path).to_numpy().tolist() == PAIRS
    path.write_text('{"genes": []}')
    with pytest.raises(ValueError, match="not a Xenium gene_panel"):
        cfs.io.read_genes(path)


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("preamble", ["", "version,1.0\ncodebook_name,C1E1\nbit_names,RS0015,RS0083\n"])
def test_a_merfish_codebook(read, preamble):
    rows = [f"{gene},ENST0000030{i},0110" for i, gene in enumerate(GENES)] + ["Blank-1,Blank-1,1001", "Blank-2,,1100"]
    assert read(preamble + "\n".join(["name,id,barcode", *rows])) == GENES


def test_a_list_may_mix_symbols_and_ids(tmp_path):
    (path := tmp_path / "genes.txt").write_text(f"CD3D\n{IDS[1]}\nCD3D\n")
    assert cfs.io.read_genes(path).to_numpy().tolist() == [["CD3D", ""], ["", IDS[1]]]


@pytest.mark.parametrize("path", sorted((SHARED / "data" / "panels").glob("*.csv")), ids=lambda path: path.name[:20])
def test_the_vendors_files_are_read_whole(path):
    table = cfs.io.read_genes(path)
    assert len(table) == len(path.read_text("utf-8").splitlines()) - 1
    assert table["ensembl_id"].str.fullmatch(r"ENS(MUS)?G\d{11}").all()
    assert table["symbol"].str.fullmatch(r"\S+").all()
