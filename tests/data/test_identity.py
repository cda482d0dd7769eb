import hashlib

import pyarrow as pa

from tercet.data.identity import fingerprints


def prints(*columns, **options):
    return fingerprints([pa.chunked_array([column], pa.large_string()) for column in columns], **options).tolist()


def test_case_spacing_and_accent_forms_do_not_matter():
    first, *same, other = prints(["Café au lait", " cafe\u0301  AU lait\n", "CAFÉ AU LAIT", "cafe au lait"])
    assert same == [first, first]
    assert other != first


def test_a_swapped_pair_is_the_same_input_unless_order_counts():
    pairs = ["a", "bc", "ab", "a"], ["bc", "a", "c", "a"]
    assert prints(*pairs)[0] == prints(*pairs)[1]
    assert len(set(prints(*pairs))) == 3
    assert len(set(prints(*pairs, ordered=True))) == 4


def test_the_value_that_runs_have_saved_does_not_change():
    a, b = sorted(int.from_bytes(hashlib.blake2b(text, digest_size=8).digest(), "little") for text in (b"ab", b"c"))
    assert prints(["A b"], ["c"]) == [(a * 0x9E3779B97F4A7C15 + b) % 2**64]
