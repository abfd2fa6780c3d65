import numpy as np
import pytest
from numpy.testing import assert_allclose
from sklearn.datasets import load_iris

from visionsub import clustering_accuracy, make_union
from visionsub.errors import InputError
from visionsub_apps.tasks.explore.numerals import parse_number
from visionsub_apps.tasks.explore.table import read_table

IRIS = load_iris()
VALUES, SPECIES = IRIS.data[::5], np.array(["sétosa", "$b$", "_c"])[IRIS.target[::5]]
HEADER = "length,width,height,depth,species\n"
BODY = "".join(f"{','.join(map(str, r))},{s}\n" for r, s in zip(VALUES, SPECIES, strict=True))
CLEAN = HEADER + BODY


def read_text(tmp_path, text, encoding="utf-8", **options):
    (tmp_path / "table.csv").write_bytes(text.encode(encoding))
    return read_table(tmp_path / "table.csv", **options)


@pytest.mark.parametrize(
    ("text", "encoding"),
    [
        (CLEAN, "utf-8-sig"),
        (BODY, "utf-8"),
        (CLEAN.replace(",", "\t").replace("\n", "\r\n"), "utf-16"),
        (CLEAN.replace(",", ";").replace(".", ","), "cp1252"),
        (BODY.replace(",", ";").replace(".", ","), "utf-8"),
        ("sep=,\nFlowers,,,,\n,,,,\n" + CLEAN + ",,,,\nTotal,1,2,3,\nSource: a meadow\n", "utf-8"),
        (CLEAN.replace("\n", ",,\r"), "utf-8"),
        ("0,1,2,3,label\n" + BODY, "utf-8"),
        ("".join(f"{i or ''},{row}" for i, row in enumerate(CLEAN.splitlines(True))), "utf-8"),
    ],
    ids=["bom", "bare", "utf-16", "european", "bare european", "notes", "padded", "indices", "ids"],
)
def test_spreadsheet_variants_give_the_same_table(tmp_path, text, encoding):
    table = read_text(tmp_path, text, encoding)
    assert_allclose(table.values, VALUES)
    assert table.labels.tolist() == SPECIES.tolist()


@pytest.mark.parametrize(
    ("cell", "mark", "expected"),
    [
        ("$1,234.5", ".", 1234.5),
        ("1.234,5 €", ",", 1234.5),
        ("(12.5)", ".", -12.5),
        ("1 234", ",", 1234),
        ("12.5%", ".", 0.125),
        ("1,5", ".", None),
        ("1.5", ",", None),
        ("01.02.2024", ",", None),
    ],
)
def test_formatted_numbers_are_parsed(cell, mark, expected):
    assert parse_number(cell, mark) == expected


def test_incomplete_rows_are_skipped_with_a_warning(tmp_path):
    table = read_text(tmp_path, HEADER + "NA,,,1,x\n" + BODY)
    assert table.row_indices.tolist() == list(range(1, 31)) and "line 2" in table.warnings[0]


@pytest.mark.parametrize(
    ("text", "options", "cause"),
    [
        (CLEAN + "1,2,3x,4,a\n", {}, "line 32 has '3x' in column 'height'"),
        (CLEAN + "1,2\n", {}, "line 32 has 2 cells"),
        ("a;b\n" + "1,234;5,678\n" * 9, {}, "--decimal"),
        (CLEAN, {"label_name": "genus"}, "none of its columns"),
        (HEADER, {}, "columns of numbers"),
    ],
)
def test_invalid_table_error_names_the_cause(tmp_path, text, options, cause):
    with pytest.raises(InputError, match=cause):
        read_text(tmp_path, text, **options)


def test_label_column_is_saved_and_is_not_a_feature(cli, tmp_path):
    (tmp_path / "iris.csv").write_text(CLEAN)
    [record] = cli("explore", "iris.csv", "--label", "Depth", "--standardize", "--json").records
    assert (record["columns"], record["label"]) == (["length", "width", "height"], "depth")
    saved = np.load(tmp_path / record["files"]["coordinates"])
    assert_allclose(saved["labels"].astype(float), VALUES[:, 3])
    assert_allclose(saved["pca"].var(axis=0).sum(), 3)


def test_clusters_are_saved(cli, tmp_path):
    union = make_union([2, 3], [60, 60], noise=0.01)
    np.savetxt(tmp_path / "union.tsv", union.points, delimiter="\t")
    [record] = cli("explore", "union.tsv", "--clusters", "auto", "--json").records
    clusters = np.load(tmp_path / record["files"]["coordinates"])["clusters"]
    assert record["clusters"] == 2 and clustering_accuracy(union.labels, clusters) > 0.95
