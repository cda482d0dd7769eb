from unicodedata import normalize

import pyarrow as pa
import pytest
from hypothesis import given
from hypothesis import strategies as st

from tercet.words import WORD, Words, words, words_and_signs


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("मेरी किताब।", "मेरी किताब"),
        ("நல்ல புத்தகம், খুব ভালো", "நல்ல புத்தகம் খুব ভালো"),
        ("Re\u0301sume\u0301 ＡＴＭ１ Straße İzmir", "résumé atm1 strasse izmir"),
        ("Acme™ ❤️ co\u00adop", "acme coop"),
        ("ATMでｶｰﾄﾞ払い。", "atm で カ ー ド 払 い"),
        ("ที่นี่", "ที่ นี่"),
        (normalize("NFD", "환불을 원해요"), "환불을 원해요"),
        ("كِتَـاب שָׁלוֹם می\u200cخواهم", "كتاب שלום میخواهم"),
    ],
)
def test_words_are_whole_and_folded(text, expected):
    assert words(text) == expected.split()


def test_signs_count_where_they_are_asked_for():
    assert words_and_signs("Great👍🏽 किताब!") == ["great", "👍🏽", "किताब", "!"]


@given(st.text(st.characters(min_codepoint=32, max_codepoint=126)))
def test_the_quick_way_for_ascii_finds_the_same_words(text):
    assert words(text) == WORD.findall(text.lower())
    assert [*words_and_signs(text), "é"] == words_and_signs(f"{text} é")


@given(st.lists(st.text("aB é\u0301,\nकि語\u00a0")))
def test_many_texts_are_split_as_each_is_alone(texts):
    split = Words.of(pa.array(texts, pa.large_string()))
    found = [(owner, split.vocabulary[code]) for owner, code in zip(split.owners, split.codes, strict=True)]
    assert found == [(owner, word) for owner, text in enumerate(texts) for word in words(text)]
