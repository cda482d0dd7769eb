"""The fast path agrees with the line-by-line parser."""

from unittest import mock

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tercet.tables import delimited, lines, read_table

HEAD = "id,text,label\n" + "".join(f'{n},"One text, of number {n}.",{"ab"[n % 2]}\n' for n in range(9))
PIECES = ['7,"A ""fine"", plain row.",a\n', "8,Another é row.,b\r\n"] * 6 + [
    *("\n", "\r", ",,\n", " , ,\n", "id,text,label\n", "9,short\n", "9,x,a,more\n", "9,null,NA", "\ufeff", "\udce9"),
    *('9,"open,a\n', '9,shut",b\n', '9,"two\nlines",a\n', '9,"a" b,a\n', '9, "a, b",a\n', '9,"",\n'),
]


def read(path, fast):
    found = []

    def regular_part(*arguments, real=delimited.regular_part):
        found.append(real(*arguments) if fast else None)
        return found[-1]

    with mock.patch.multiple(delimited, SAMPLE_LINES=10, regular_part=regular_part):
        table = read_table(path)
    return (table.sha256(), table.lines.tolist(), table.warnings), any(found)


@pytest.mark.parametrize("head", [HEAD, HEAD.replace('"One text,', 'One "text')], ids=["quoted", "never quoted"])
@settings(max_examples=60, deadline=None, derandomize=True, database=None)
@given(pieces=st.lists(st.sampled_from(PIECES), max_size=12), block=st.integers(1, 80))
def test_both_paths_read_the_same(tmp_path_factory, head, pieces, block):
    path = tmp_path_factory.getbasetemp() / "paths.csv"
    path.write_bytes((head + "1,A plain é row.,a\n" * 6 + "".join(pieces)).encode("utf-8", "surrogateescape"))
    with mock.patch.object(lines, "BLOCK_CHARACTERS", block):
        (fast, taken), (slow, _) = read(path, fast=True), read(path, fast=False)
    assert taken
    assert fast == slow
