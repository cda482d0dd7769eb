"""A file as people save it reads as the clean one does."""

import csv
import gzip
import io
import sys

import pytest

from tercet.errors import TercetError
from tercet.recipe.settings import ReadSettings
from tercet.tables import read_table, stream_table

HEADER = ["Nr", "Meinung", "Urteil"]
TEXTS = [
    "The café was lovely, and the crème was too.",
    "It’s cold; I sent it back twice.",
    'She called it "fine" and left early.',
    "We waited an hour for the naïve waiter.",
    "Best soup that I have had all year!",
    "Don't go there, it's far too loud.",
]
ROWS = [[str(n + 1), f"{TEXTS[n % 6]} Visit {n}.", "good" if n % 3 else "bad"] for n in range(18)]


def separated(rows=None, **dialect):
    text = io.StringIO()
    csv.writer(text, **{"lineterminator": "\n"} | dialect).writerows([HEADER, *ROWS] if rows is None else rows)
    return text.getvalue()


def unquoted(rows, delimiter):
    return "".join(delimiter.join(row) + "\n" for row in rows)


def rows_of(table):
    return [list(row) for row in zip(*(column.to_pylist() for column in table.cells), strict=True)]


@pytest.fixture
def read(tmp_path):
    def read(content, name="table.csv", expect=(), **options):
        (tmp_path / name).write_bytes(content if isinstance(content, bytes) else content.encode())
        return read_table(tmp_path / name, ReadSettings(**options), expect=expect)

    return read


QUIET_FORMS = {
    "plain": separated(),
    **{codec: separated().encode(codec) for codec in ("utf-8-sig", "utf-16", "utf-16-le", "utf-32", "cp1252")},
    "crlf": separated(lineterminator="\r\n"),
    "cr": separated(lineterminator="\r"),
    "semicolons": separated(delimiter=";"),
    "bars": separated(delimiter="|"),
    "tabs": separated(delimiter="\t"),
    "tabs, never quoted": unquoted([HEADER, *ROWS], "\t"),
    "all quoted": separated(quoting=csv.QUOTE_ALL),
    "apostrophes": separated(quotechar="'"),
    "backslashes": separated(quoting=csv.QUOTE_ALL, doublequote=False, escapechar="\\"),
    "spaces": unquoted([HEADER, *([a, '"' + b.replace('"', '""') + '"', c] for a, b, c in ROWS)], ", "),
    "a line for Excel": "sep=;\n" + separated(delimiter=";"),
    "code fence": f"```csv\n{separated()}```\n",
    "empty rows": separated([[], HEADER, [""] * 3, *ROWS[:4], ["  "], [], *ROWS[4:], [""] * 3]),
    "empty columns": separated([[*row, "", ""] for row in [HEADER, *ROWS]]),
    "no last line end": separated().rstrip(),
    "gzip": gzip.compress(separated().encode()),
}


@pytest.mark.parametrize("form", QUIET_FORMS)
def test_an_ordinary_form_reads_as_the_clean_file(read, form):
    table = read(QUIET_FORMS[form])
    assert (table.headers, rows_of(table), table.warnings) == (HEADER, ROWS, [])
    assert table.sha256() == read(separated()).sha256()


@pytest.mark.parametrize(
    "above",
    [
        [["Guest survey"], []],
        [["Guest survey", "", ""]],
        [["Source", "Desk"], ["Day", "2024-01-31"], []],
        [["A", "A", "B"]],
    ],
)
def test_rows_above_the_header_are_left_out_aloud(read, above):
    table = read(separated([*above, HEADER, *ROWS]))
    assert (table.headers, rows_of(table)) == (HEADER, ROWS)
    assert table.lines[0] == len(above) + 2
    assert "title" in table.warnings[0]


def test_no_header_is_noticed_and_the_options_overrule(read):
    assert (read(separated(ROWS)).headers, rows_of(read(separated(ROWS)))) == (None, ROWS)
    assert read(separated(ROWS)).columns == ["column 1", "column 2", "column 3"]
    assert read(separated(ROWS), expect=["1", "2"]).headers is None
    assert read(separated(ROWS), header=True).headers == ROWS[0]
    assert rows_of(read(separated(), header=False)) == [HEADER, *ROWS]


def test_unnamed_and_repeated_columns_get_names(read):
    table = read(separated([["", "text ", "text", "column 1"], *([a, b, b, c] for a, b, c in ROWS)]))
    assert table.headers == ["", "text ", "text", "column 1"]
    assert table.columns == ["column 1 (2)", "text", "text (2)", "column 1"]


def test_r_writes_no_name_for_its_row_numbers(read):
    assert read(separated([HEADER[1:], *ROWS])).headers == ["", *HEADER[1:]]


def test_cells_stay_as_typed(read):
    rows = [[word, word] for word in ("null", "NA", "None", "nan", "007", "1.10", " 1e3 ", "a\x85b\u2028c", "a\0")]
    assert rows_of(read(separated([["text", "label"], *rows]))) == rows


def test_decimal_commas_do_not_part_cells(read):
    rows = [[text, f"{n},5"] for n, text, _ in ROWS]
    assert rows_of(read(separated(rows, delimiter=";"))) == rows


def test_line_breaks_in_quotes_are_kept_and_counted(read):
    rows = [["1", "Dear Bob,\r\n\r\nthanks, really, truly,\nAnn", "good"], *ROWS[1:]]
    table = read(separated([HEADER, *rows]))
    assert rows_of(table) == rows
    assert table.lines[:2].tolist() == [2, 6]


@pytest.mark.parametrize("closing", ['A 5" nail', "A nail"])
@pytest.mark.parametrize(("first", "last"), [(2, 7), (0, 17), (4, 5)])
def test_a_lone_quote_swallows_no_rows(read, closing, first, last):
    rows = [[n, f"One more plain text of number {n}.", label] for n, _, label in ROWS]
    rows[first][1], rows[last][1] = '"You will love it', closing
    assert rows_of(read(unquoted([HEADER, *rows], "\t"))) == rows
    assert rows_of(read(unquoted([HEADER, *rows], ","), quote="none")) == rows
    with pytest.raises(TercetError, match=f"line {first + 2}: a cell opens with a quot.*--quote none"):
        read(unquoted([HEADER, *rows], ","))


def test_a_writer_that_never_quotes_keeps_its_quotation_marks(read):
    rows = [*ROWS, ["19", '"All of it is quoted."', "bad"], ["20", '"So," she said, "no."', "bad"]]
    assert rows_of(read(unquoted([HEADER, *rows], "\t"))) == rows


@pytest.mark.parametrize("damaged", ["19,Slow, cold, and dear,bad", "19,Slow,bad,ask Ann"])
def test_a_row_with_too_many_cells_is_named_and_not_repaired(read, damaged):
    with pytest.raises(TercetError, match=r"line 20: there are . cells for 3 columns.*--delimiter"):
        read(separated() + damaged)


def test_a_note_beside_the_table_gets_a_column(read):
    table = read(separated([[*row, "ask Ann" * (row is ROWS[5])] for row in [HEADER, *ROWS]]))
    assert table.column("column 4").to_pylist() == [""] * 5 + ["ask Ann"] + [""] * 12


def test_short_rows_repeated_headers_and_totals_are_reported(read):
    table = read(separated([HEADER, *ROWS, HEADER, ["19", "Cut sh"]]))
    assert rows_of(table) == [*ROWS, ["19", "Cut sh", ""]]
    assert ["line 21: there are fewer" in table.warnings[0], "line 20: the header" in table.warnings[1]] == [True, True]

    scored = [[text, n] for n, text, _ in ROWS]
    assert rows_of(read(separated([["text", "score"], *scored, ["Total", "171"]]))) == scored
    assert len(read(separated([["text", "score"], *scored, ["Total", "4"]]))) == 19


@pytest.mark.parametrize("header", [[], [["text"]], [["Meinung"]]])
@pytest.mark.parametrize("write", [separated, lambda rows: unquoted(rows, "")])
def test_one_column_is_not_split_at_its_commas(read, header, write):
    rows = [row[1:2] for row in ROWS]
    assert rows_of(read(write(header + rows))) == rows


def test_a_few_bare_lines_are_all_texts(read):
    assert rows_of(read("Lovely, thanks.\nCold, and late.\n")) == [["Lovely, thanks."], ["Cold, and late."]]
    assert rows_of(read("Lovely\n")) == [["Lovely"]]
    assert len(read("Great\n" + unquoted([row[1:2] for row in ROWS], ""), name="lines.txt")) == 19
    assert rows_of(read("Was ist los\n1,5\n2,5\n", expect=["Was ist los"])) == [["1,5"], ["2,5"]]


def test_an_accent_far_into_an_ascii_file_is_read(read):
    table = read(("text,label\n" + "A plain text without accents.,good\n" * 9000 + "Un café.,bad\n").encode("cp1252"))
    assert rows_of(table)[-1] == ["Un café.", "bad"]


def test_a_stray_byte_is_named_and_does_not_change_the_encoding(read):
    with pytest.raises(TercetError, match="line 20: this is not utf-8"):
        read(separated().encode() + b"19,Un caf\xe9 \x8f,bad\n")


def test_options_that_do_not_fit_are_named(read):
    with pytest.raises(TercetError, match="line 2: this is not utf-8"):
        read(separated().encode("cp1252"), encoding="utf-8")
    with pytest.raises(TercetError, match="Unknown encoding"):
        read(separated(), encoding="utf-9")
    with pytest.raises(TercetError, match="one character"):
        read(separated(), delimiter="::")
    assert rows_of(read(separated(delimiter="~"), delimiter="~")) == ROWS
    assert rows_of(read(separated().encode("mac_roman"), encoding="mac_roman")) == ROWS


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (b"", "empty"),
        (gzip.compress(separated().encode())[:-20], "incomplete gzip"),
        (b"PK\x03\x04 and no more", "workbook"),
        (b"PAR1\x15 and no more", "Parquet"),
        (b"\x89PNG\r\n\x1a\n" + bytes(range(256)), "not a table"),
        (separated().encode("utf-16")[:-1], "line 19: this is not UTF-16"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_damaged_file_gets_a_message(read, content, cause):
    with pytest.raises(TercetError, match=cause):
        read(content)


def test_a_missing_file_suggests_its_neighbour(read, tmp_path):
    read(separated())
    with pytest.raises(TercetError, match="Did you mean 'table.csv'"):
        read_table(tmp_path / "tabel.csv")


def test_chunks_share_their_columns_even_if_the_last_row_adds_one(monkeypatch):
    monkeypatch.setattr("tercet.tables.delimited.BLOCK", 250)
    text = separated([[*row, "late" * (row is ROWS[-1])] for row in [HEADER, *ROWS]])
    monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO(text.encode("utf-16"))))
    chunks = list(stream_table("-"))
    assert len(chunks) > 2
    assert all(chunk.headers == [*HEADER, ""] for chunk in chunks)
    assert [row[:3] for chunk in chunks for row in rows_of(chunk)] == ROWS


def test_an_empty_text_is_streamed_but_not_read(read):
    table = read('text\nfirst\n""\n  \n\nlast\n')
    assert rows_of(table) == [["first"], ["last"]]
    assert rows_of(next(stream_table(table.path))) == [["first"], [""], ["  "], ["last"]]


PHRASES = {
    "Чайник сломался через неделю, и деньги мне не вернули.": ("cp1251", "koi8-r", "cp866"),
    "この宿の部屋はとても静かで快適でした。": ("euc-jp", "cp932"),
    "Yemekler çok güzeldi, ama garson bizi uzun süre bekletti ve hiç özür dilemedi.": ("cp1254", "cp857"),
    "Maistas buvo labai skanus, tačiau padavėjas ilgai neatnešė sąskaitos.": ("cp1257",),
    "We were naïve to trust Michèle.": ("cp1252",),
}


@pytest.mark.parametrize(("phrase", "encoding"), [(phrase, one) for phrase, own in PHRASES.items() for one in own])
def test_a_code_page_is_found_below_many_plain_rows_and_its_words_are_shown(read, phrase, encoding):
    table = read(
        separated([HEADER, *[["1", "A plain text.", "good"]] * 1500, *[["2", phrase, "bad"]] * 3]).encode(encoding)
    )
    assert rows_of(table)[-1][1] == phrase
    assert "is a guess" in table.notes[1] and table.notes[1].split("'")[1] in phrase
