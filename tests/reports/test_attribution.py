import numpy as np

from tercet.reports import attribution


def counting(calls):
    """A model whose one output is the number of `good`, less twice the number of `bad`."""

    def predict(inputs):
        columns = [column.to_pylist() for column in inputs.texts]
        rows = [" ".join(row) for row in zip(*columns, strict=True)]
        calls.extend(rows)
        return np.array([[row.count("good") - 2.0 * row.count("bad")] for row in rows])

    return predict


def test_each_word_gets_the_change_that_leaving_it_out_makes():
    texts = [" a  good one", "bad 猫猫"]
    (row,) = attribution.explain([texts], [np.array([-1])], counting([]), lambda _: 9)
    assert ["".join(piece for piece, _ in pieces) for pieces in row] == texts
    assert [{piece: push for piece, push in pieces if push} for pieces in row] == [{"good": -0.5}, {"bad": 1}]


def test_the_work_is_bounded_however_long_the_texts():
    calls, rows = [], [["good " * 5000]] * 400
    explained = attribution.explain(rows, [np.array([1])] * 400, counting(calls), lambda _: 256)
    assert 1 <= len(explained) < 400 and len(calls) * 256 <= attribution.TOKENS
    assert len("".join(piece for piece, _ in explained[0][0])) == attribution.SHOWN + 1
