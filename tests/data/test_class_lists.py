"""A list of classes reads the same however it is laid out, or else the line in doubt is named."""

import pytest

from tercet.data.classes import read_classes
from tercet.errors import TercetError

DESCRIBED = {"bread": "loaves, rolls and buns", "sweet things": "cakes; also tarts", "drinks": "tea or black coffee"}
BARE = dict.fromkeys(DESCRIBED, "")
NAMES = "bread\nsweet things\ndrinks\n"


def lines(mark, quote=""):
    return "".join(f"{name}{mark}{quote}{text}{quote}\n" for name, text in DESCRIBED.items())


@pytest.fixture(params=["list.txt", "list.csv"])
def read(request, tmp_path):
    def read(content):
        (tmp_path / request.param).write_text(content)
        return read_classes(tmp_path / request.param)

    return read


@pytest.mark.parametrize(
    ("content", "expected", "warnings"),
    [
        ("- bread\n- sweet things\n- drinks\n", BARE, 0),
        (f"# Made in May\n{NAMES}# more to come\n", BARE, 1),
        (f"What we sell:\n{NAMES}", BARE, 1),
        (f"What we sell\n\nname\n{NAMES}", BARE, 1),
        (lines("\t"), DESCRIBED, 0),
        (lines(";", '"'), DESCRIBED, 0),
        (lines("; "), DESCRIBED, 0),
        (lines(": "), DESCRIBED, 0),
        (lines(",", '"'), DESCRIBED, 0),
        ("name;description\n" + lines(";", '"'), DESCRIBED, 0),
        ("Klasse;Beschreibung\n" + lines(";", '"'), DESCRIBED, 0),
        (f"Catégorie\n{NAMES}", BARE, 0),
        ("What we sell\nname,description\n" + lines(",", '"'), DESCRIBED, 1),
        ("# Made in May, by Eli, for us\n" + lines(";", '"'), DESCRIBED, 1),
    ],
)
def test_a_list_as_people_write_it(read, content, expected, warnings):
    classes = read(content)
    assert (classes.descriptions, len(classes.warnings)) == (expected, warnings)


@pytest.mark.parametrize(
    "names", [["Cards: lost or stolen ones", "Cards: new or first ones"], ["#bread", "#tea"], ["tea", "topic", "buns"]]
)
def test_odd_names_stay_whole(read, names):
    assert read("\n".join(names)).names == names


@pytest.mark.parametrize("names", [["Tea, black", "Tea, green", "Buns"], ["Tea, black", "Buns, iced", "Pies, hot"]])
def test_a_comma_that_a_spreadsheet_left_unquoted_stays_in_its_name(read, names):
    assert read("\r\n".join(names)).names == names


def test_a_heading_in_an_unknown_language_is_asked_about(read):
    with pytest.raises(TercetError, match="line 1: 'Luokka' may be a heading"):
        read("Luokka\tKuvaus\n" + lines("\t"))


def test_descriptions_before_their_names_need_a_header(read):
    reverse = "".join(f"{text}\t{name}\n" for name, text in DESCRIBED.items())
    with pytest.raises(TercetError, match="Head its columns"):
        read(reverse)
    assert read(f"description\tname\n{reverse}").descriptions == DESCRIBED


@pytest.mark.parametrize(
    ("first", "doubt"),
    [("Our stock\n", "a title"), ("Bakery categories", "a title"), ("#pies", "a comment"), ("pies; hot", "a name and")],
)
def test_a_line_in_doubt_is_asked_about_and_a_header_settles_it(read, first, doubt):
    with pytest.raises(TercetError, match=f"line 1: .* may be {doubt}.*'name'"):
        read(f"{first}\n{NAMES}")
    assert read(f"name\n{first}\n{NAMES}").names == [first.strip(), *BARE]
