import gzip
import json
import zipfile

import openpyxl
import pytest
import xlsxwriter

from tercet.errors import TercetError
from tercet.tables import limits, read_table
from tercet.tables.write_sheet import ODS_END, ODS_MANIFEST, ODS_START, ODS_TYPE

ODS_TABLE = '<table:table table:name="Sheet"><table:table-column/>'
WIDE = range(limits.COLUMNS + 1)
LONG = "word " * 400
PAST_A_LIMIT = {
    "cell.csv": (f"text,label\nshort,a\n{LONG},b\n", "line 3: over the limit"),
    "lines.csv": ('text,label\nshort,a\n"' + "word\n" * 400 + '",b\n', "line 3: over the limit"),
    "cell.jsonl": (f'{{"text": "a"}}\n{{"text": "{LONG}"}}\n', "line 2: over the limit"),
    "wide.csv": (",".join(f"c{n}" for n in WIDE) + "\n" + ",".join("1" for _ in WIDE), "20,000 columns"),
    "wide.jsonl": (json.dumps(dict.fromkeys(WIDE, 1)), "20,000 columns"),
    "sparse.jsonl": ("".join(f'{{"k{n}": 1}}\n' for n in range(5000)), "stretch it to 5,000 columns"),
    "deep.jsonl": ('{"b": 1, "a": ' + "[" * 101 + "]" * 101 + "}", "nested over 100"),
    "deeper.jsonl": ('{"a": ' + "[" * 100_000, "nested over 100"),
    "columns.json": (json.dumps({f"k{n}": {n: "t"} for n in range(9000)}), "stretch it to 9,000 columns"),
    "document.json": ('{"rows": [{"a": "b"}], "c": ' + "[" * 500 + "]" * 500 + "}", "nested over 100"),
    "shared.json": (json.dumps([{"tag": "x" * 20_000, "patterns": ["a"] * 20_000}]), "shared values"),
    "by class.json": (json.dumps({"x" * 20_000: ["a b"] * 20_000, "y": ["c"]}), "shared values"),
    "trees.txt": ("(1 (2 word) " * 20_000 + ")" * 20_000, "line 1: a value is nested over 100"),
    "phrases.txt": ("(1 (2 a) " * 90 + "word " * 50_000 + ")" * 90, "shared values"),
    "fasttext.txt": (f"__label__a short\n__label__b {LONG}\n", "line 2: over the limit"),
    "deep.yml": ("nlu: " + "[" * 20_000 + "]" * 20_000, "^[^:]*line 1: a value is nested over 100"),
    "aliases.yml": ("nlu:\n- &a\n  intent: a\n  examples: |\n" + "    - b\n" * 3000 + "- *a\n" * 3000, "aliases"),
}


@pytest.mark.parametrize("name", PAST_A_LIMIT)
def test_a_file_past_a_limit_is_refused(tmp_path, monkeypatch, name):
    monkeypatch.setattr(limits, "CELL_BYTES", 500_000 if name in ("trees.txt", "phrases.txt") else 1000)
    content, message = PAST_A_LIMIT[name]
    (tmp_path / name).write_text(content)
    with pytest.raises(TercetError, match=message):
        read_table(tmp_path / name)


def test_a_long_text_within_the_limit_is_read_whole(tmp_path):
    text = "word, and word\n" * 20_000
    (tmp_path / "long.csv").write_text(f'text,label\n"{text}",a\nA short one.,b\n')
    assert read_table(tmp_path / "long.csv").column("text").to_pylist() == [text, "A short one."]


@pytest.mark.parametrize("piece", ["[", "[a](", "[a]{", "[a][{"])
def test_unclosed_entities_in_a_rasa_example_are_plain_text(tmp_path, piece):
    (tmp_path / "nlu.yml").write_text(f"nlu:\n- intent: a\n  examples: |\n    - {piece * 40_000}\n")
    assert read_table(tmp_path / "nlu.yml").column("examples").to_pylist() == [piece * 40_000]


def test_what_unpacks_beyond_reason_is_refused(tmp_path, monkeypatch):
    monkeypatch.setattr(limits, "UNPACKED_BYTES", 100_000)
    (tmp_path / "a.csv.gz").write_bytes(gzip.compress(b"a,b\n" * 100_000))
    with zipfile.ZipFile(tmp_path / "a.xlsx", "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr("xl/sharedStrings.xml", " " * 400_000)
    for name in ("a.csv.gz", "a.xlsx"):
        with pytest.raises(TercetError, match="unpacks to over"):
            read_table(tmp_path / name)


def test_a_stray_value_in_a_far_corner_is_refused_but_a_format_is_not(tmp_path):
    book = openpyxl.Workbook()
    book.active.append(["text", "label"])
    book.active.append(["Some text.", "a"])
    book.active["ZZ100000"].number_format = "0.00"
    book.save(tmp_path / "far.xlsx")
    assert len(read_table(tmp_path / "far.xlsx")) == 1
    book.active["ZZ100000"] = 1
    book.save(tmp_path / "far.xlsx")
    with pytest.raises(TercetError, match="column 702 and row 100,000"):
        read_table(tmp_path / "far.xlsx")


def test_an_ods_file_is_measured_with_its_repeats(tmp_path):
    def save(cell):
        rows = f'<table:table-row table:number-rows-repeated="60000">{cell}</table:table-row>'
        first = '<table:table-row><table:table-cell office:value-type="float" office:value="1"/></table:table-row>'
        with zipfile.ZipFile(tmp_path / "a.ods", "w") as archive:
            archive.writestr("mimetype", ODS_TYPE)
            archive.writestr("META-INF/manifest.xml", ODS_MANIFEST)
            archive.writestr("content.xml", ODS_START + ODS_TABLE + first + rows + ODS_END)
        return tmp_path / "a.ods"

    assert len(read_table(save('<table:table-cell table:number-columns-repeated="1000"/>'))) == 1
    with pytest.raises(TercetError, match="column 1,000 and row 60,001"):
        read_table(save('<table:table-cell table:number-columns-repeated="1000" office:value-type="string"/>'))


def test_one_long_text_in_many_cells_is_refused(tmp_path, monkeypatch):
    monkeypatch.setattr(limits, "UNPACKED_BYTES", 100_000)
    with xlsxwriter.Workbook(tmp_path / "a.xlsx") as book:
        book.add_worksheet().write_column(0, 0, [LONG] * 1000)
    cell = f'<table:table-cell office:value-type="string"><text:p>{LONG}</text:p></table:table-cell>'
    with zipfile.ZipFile(tmp_path / "a.ods", "w") as archive:
        archive.writestr("content.xml", f'<table:table-row table:number-rows-repeated="1000">{cell}</table:table-row>')
    for name in ("a.xlsx", "a.ods"):
        with pytest.raises(TercetError, match="unpacks to over"):
            read_table(tmp_path / name)
