import gzip
import tracemalloc

import files
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_array_equal
from scipy import sparse

import isotherm as iso

TABLE = files.counts()
FRACTIONS = TABLE / 4


@pytest.fixture
def read(tmp_path):
    def read(content, name="table.csv", **options):
        (tmp_path / name).write_bytes(content.encode() if isinstance(content, str) else content)
        return iso.read(tmp_path / name, **options)

    return read


def assert_holds(adata, table):
    assert adata.obs_names.tolist() == table.index.tolist()
    assert adata.var_names.tolist() == table.columns.tolist()
    assert_array_equal(adata.to_df(), table)


def edit(change, **options):
    return lambda table: "\n".join(change(table.to_csv(**options).splitlines())) + "\n"


SPELLINGS = {
    "clean": edit(list),
    "tabs": edit(list, sep="\t"),
    "pipes": edit(list, sep="|"),
    "R": edit(list, index_label=False, quoting=2),
    "R's write.table": edit(list, index_label=False, sep=" ", quoting=2),
    "decimal commas": edit(list, sep=";", decimal=","),
    "short header and decimal commas": edit(list, sep=";", decimal=",", index_label=False),
    "quoted decimal commas": edit(list, decimal=","),
    "byte-order mark": lambda table: "\ufeff" + table.to_csv(index_label="id"),
    "Windows line ends": lambda table: table.to_csv(lineterminator="\r\n"),
    "old Mac line ends": lambda table: table.to_csv(lineterminator="\r"),
    "title": edit(lambda rows: ["Counts, run 7", "", "Exported 2024-01-05", *rows]),
    "padded title": edit(
        lambda rows: ["Counts" + "," * rows[0].count(","), "," * rows[0].count(","), *rows]
    ),
    "separator line": edit(lambda rows: ["sep=;", *rows], sep=";"),
    "GEO": edit(
        lambda rows: [
            "!Series_title\tx",
            "!Sample" + "\ta" * rows[0].count("\t"),
            *rows,
            "!table_end",
        ],
        sep="\t",
    ),
    "comments": edit(lambda rows: ["# made by, hand", *rows[:3], "# later", *rows[3:]]),
    "commented header": edit(lambda rows: ["#id" + rows[0], *rows[1:]]),
    "empty rows": edit(
        lambda rows: ["", rows[0], "", *rows[1:4], "," * rows[0].count(","), " ", *rows[4:], ""]
    ),
    "trailing separators": edit(lambda rows: [row + "," for row in rows]),
    "trailing separators below the header": edit(
        lambda rows: [rows[0], *(x + "," for x in rows[1:])]
    ),
    "short header and trailing separators": edit(
        lambda rows: [x + "," for x in rows], index_label=False
    ),
    "footer": edit(lambda rows: [*rows, "Source: my lab" + "," * rows[0].count(",")]),
    "empty first column": edit(lambda rows: ["," + row for row in rows], index_label="id"),
    "spaces": edit(lambda rows: [row.replace(",", ", ") for row in rows]),
    "totals": lambda table: pd.concat([table, table.sum().to_frame("Total").T]).to_csv(),
    "row numbers": lambda table: table.rename_axis("id").reset_index().to_csv(),
}


@pytest.mark.parametrize("spell", SPELLINGS.values(), ids=SPELLINGS)
@pytest.mark.parametrize(
    "table", [TABLE, FRACTIONS, FRACTIONS.iloc[:4, :3]], ids=["whole", "fractions", "tiny"]
)
def test_tables_as_people_save_them(read, spell, table):
    for written in (table, table.T):
        adata = read(spell(written))
        assert_holds(adata, table)
        assert adata.obs.shape[1] == adata.var.shape[1] == 0


def test_compression_and_letter_case(read):
    assert_holds(read(gzip.compress(TABLE.to_csv(sep="\t").encode()), "A.TSV.GZ"), TABLE)


def test_a_wide_table_is_sparse_and_never_dense_as_a_whole(read):
    row = ",".join(["0"] * 1499 + ["3"])
    header = "," + ",".join(f"g{j}" for j in range(1500))
    content = "\n".join(
        [header, *(f"{name},{row}" for name in files.barcodes(9000)), "# end"]
    ).encode()
    tracemalloc.start()
    adata, peak = read(content), tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert sparse.issparse(adata.X)
    assert (adata.shape, adata.X.nnz, adata.X[:, -1].sum()) == ((9000, 1500), 9000, 27_000)
    assert peak < 9000 * 1500 * 4 / 2


def test_no_digit_is_lost(read):
    table = TABLE.astype(float)
    table.iloc[0, :3] = [2**24 + 1, 0.1234567890123, np.nan]
    assert_holds(read(table.to_csv(na_rep="NA")), table)
    assert read(TABLE.to_csv()).X.dtype == np.float32


def test_label_columns_among_the_numbers(read):
    table = TABLE.copy()
    table.insert(3, "tissue", np.resize(["lung", "None", "a, b\nc"], 30))
    table = table.assign(cluster=np.arange(30) % 4, dose=np.arange(30) % 3 / 2)
    adata = read(table.to_csv(), labels=["dose"])
    assert_holds(adata, TABLE)
    assert adata.obs.to_dict("list") == table[["tissue", "cluster", "dose"]].to_dict("list")
    assert "'tissue', 'cluster', 'dose'" in adata.uns["read_notes"][-1]


def test_labels_of_genes_and_a_row_of_labels_of_cells(read):
    lines = TABLE.T.assign(Length=900, Chr="chr1").to_csv(index_label="Geneid").splitlines()
    adata = read("\n".join([lines[0], "tissue," + "lung,gut," * 15 + ",", *lines[1:]]))
    assert_holds(adata, TABLE)
    assert adata.var.iloc[0].tolist() == [900, "chr1"]
    assert adata.obs["tissue"].tolist() == ["lung", "gut"] * 15


def test_repeated_gene_names_keep_their_own_values(read):
    twins = TABLE.rename(columns={"Gene1": "Gene0"})
    for written in (twins, twins.T):
        assert_holds(read(written.to_csv()), TABLE.rename(columns={"Gene1": "Gene0-1"}))


PLAIN = TABLE.set_axis([f"well{i}" for i in range(30)])


@pytest.mark.parametrize("genes_in", ["rows", "columns"])
def test_orientation_is_never_guessed(read, genes_in):
    def text(table):
        return (table.T if genes_in == "rows" else table).to_csv()

    with pytest.raises(ValueError, match="Pass --genes-in rows or --genes-in columns"):
        read(text(PLAIN))
    assert_holds(read(text(PLAIN), genes_in=genes_in), PLAIN)
    assert_holds(read(text(PLAIN), metadata=PLAIN[[]].assign(day=1)), PLAIN)
    ensembl = PLAIN.set_axis([f"ENSMUSG{j:011}" for j in range(8)], axis=1)
    assert_holds(adata := read(text(ensembl)), ensembl)
    assert f"Genes are in {genes_in}, since" in adata.uns["read_notes"][0]


@pytest.mark.parametrize("corner", ["gene", "ENTREZ_GENE", ""])
@pytest.mark.parametrize("label", ["n_cells", "cluster", "Treatment"])
def test_a_label_that_genes_can_have_settles_nothing(read, corner, label):
    with pytest.raises(ValueError, match="--genes-in"):
        read(PLAIN.T.assign(**{label: 3}).to_csv(index_label=corner))


def test_numbers_as_names_of_cells_and_as_rows_of_labels(read):
    table = TABLE.set_axis([str(500_000 - 7 * i) for i in range(30)])
    assert_holds(read(table.to_csv(index_label="Cell_Index"), genes_in="columns"), table)
    labelled = table.assign(batch=1, dose=np.arange(30)).T.to_csv(index_label="Hugo_Symbol")
    assert_holds(adata := read(labelled, genes_in="rows", labels=["dose"]), table)
    assert adata.obs["dose"].tolist() == list(range(30))
    with pytest.raises(ValueError, match="either the first column or the second"):
        read(TABLE.assign(note="").to_csv(index_label=False))


def test_tables_without_names(read):
    assert_array_equal(read(TABLE.to_csv(index=False)).X, TABLE)
    bare = TABLE.to_csv(index=False, header=False)
    with pytest.raises(ValueError, match="--genes-in"):
        read(bare)
    assert_array_equal(read(bare, genes_in="rows").X, TABLE.T)
    assert_array_equal(read(pd.DataFrame(TABLE.to_numpy()).to_csv(), genes_in="columns").X, TABLE)
    assert_array_equal(read(TABLE.to_csv(header=False)).X, TABLE)
    entrez = TABLE.set_axis([str(7000 + 3 * j) for j in range(8)], axis=1)
    assert_holds(read(entrez.to_csv()), entrez)
    assert_holds(read(entrez.T.to_csv()), entrez)


LONG = files.counts(6000, 12).to_csv()


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("", "is empty"),
        ("just some words\n", "header, but no rows"),
        ("a\n1\n2\n", "holds no table"),
        (TABLE.to_csv() + "AAAAAAAAAAAA,1,2\n", "'AAAAAAAAAAAA' has 3 fields, but the table has 9"),
        (LONG + "AAAAAAAAAAAA,1,2\n", "has 3 fields, but the table has 13"),
        (
            TABLE.to_csv() + "AAAAAAAAAAAA,1,#DIV/0!" + ",0" * 6,
            "'#DIV/0!' is among the numbers of the column 'Gene1'",
        ),
        (
            LONG + "AAAAAAAAAAAA,n.d." + ",0" * 11,
            "'n.d.' is among the numbers of the column 'Gene0'",
        ),
        ("id\ta\tb\nAAAAAAAAAA\t1,234\t5\nCCCCCCCCCC\t3\t12,500\n", "'1,234' could be thousands"),
        ((TABLE * 1000.5).map("{:,}".format).to_csv(), "'1,000.5' could be thousands"),
        (TABLE.to_csv().encode("utf-16"), "not UTF-8"),
        (TABLE.rename(columns={"Gene1": "µ"}).to_csv().encode("cp1252"), "not UTF-8"),
        (LONG.encode() + b"\xb5" + b",0" * 12, "not UTF-8"),
    ],
    ids=lambda value: value[-20:] if isinstance(value, str) else "bytes",
)
def test_faults_are_named(read, content, message):
    with pytest.raises(ValueError, match=message):
        read(content)


def test_excel(tmp_path):
    path = tmp_path / "book.xlsx"
    with pd.ExcelWriter(path, engine="xlsxwriter") as book:
        FRACTIONS.T.to_excel(book, sheet_name="counts", startrow=3, startcol=1)
        book.sheets["counts"].write(0, 0, "Supplementary table 2")
        book.book.add_worksheet("notes").write(0, 0, "By hand")
    assert_holds(iso.read(path), FRACTIONS)
    with pd.ExcelWriter(path, engine="xlsxwriter") as book:
        FRACTIONS.to_excel(book, sheet_name="scaled")
        TABLE.to_excel(book, sheet_name="raw")
    with pytest.raises(ValueError, match="worksheets 'scaled', 'raw'"):
        iso.read(path)
    assert_holds(iso.read(path, worksheet="raw"), TABLE)
    with pd.ExcelWriter(path, engine="xlsxwriter") as book:
        TABLE.to_excel(book, sheet_name="raw")
        book.sheets["raw"].write(1_000_000, 16_000, "stray")
    with pytest.raises(MemoryError, match="by its header"):
        iso.read(path)


def test_parquet(tmp_path):
    path = tmp_path / "table.parquet"
    table = TABLE.astype({"Gene2": "float32", "Gene3": "int8"})
    table.assign(tissue=pd.Categorical(["lung", "gut"] * 15), is_doublet=False).to_parquet(path)
    assert_holds(adata := iso.read(path), TABLE)
    assert adata.obs["tissue"].tolist() == ["lung", "gut"] * 15
    TABLE.T.rename_axis("gene").reset_index().to_parquet(path)
    assert_holds(iso.read(path), TABLE)


def test_a_point_among_decimal_commas_is_never_read_as_a_decimal(tmp_path):
    (tmp_path / "a.csv").write_text("sample;onset;dose\na;900,25;0,5\nb;1.200;1,5\nc;3,5;2\n")
    table = iso.io.read_labels(tmp_path / "a.csv")
    assert table["onset"].tolist() == ["900,25", "1.200", "3,5"]
    assert table["dose"].tolist() == ["0.5", "1.5", "2"]


def test_a_blank_first_cell_does_not_make_a_header(tmp_path):
    (tmp_path / "a.csv").write_text("radar,labels,optical\na,b,c\n,d,e\n")
    assert iso.io.read_labels(tmp_path / "a.csv")["labels"].tolist() == ["b", "d"]
