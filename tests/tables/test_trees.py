import pytest

from tercet import TercetError
from tercet.tables import read_table

TREES = "(3 (2 a) (4 (4 fine) (2 film)))\n\n(1 (1 (2 no) (4 fine)) (2 1\u00a01/2))\n"


def test_a_treebank_gives_each_distinct_phrase_once(tmp_path):
    (tmp_path / "train.txt").write_text(TREES, "utf-8")
    table = read_table(tmp_path / "train.txt")
    texts, labels = (table.column(name).to_pylist() for name in ("text", "label"))
    assert texts == [
        "a",
        "fine",
        "film",
        "fine film",
        "a fine film",
        "no",
        "no fine",
        "1\u00a01/2",
        "no fine 1\u00a01/2",
    ]
    assert "".join(labels) == "242432121"


@pytest.mark.parametrize("line", ["(2 (2 a) (2 b)", "(2 (2 a) (2 b)))", "plain words"])
def test_a_broken_tree_is_refused_by_its_line(tmp_path, line):
    (tmp_path / "train.txt").write_text(TREES + line, "utf-8")
    with pytest.raises(TercetError, match="line 4"):
        read_table(tmp_path / "train.txt")
