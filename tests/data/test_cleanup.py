from tercet.data.tokens import clean

RAW = "The `` film '' -LRB- 2002 -RRB- is n't bad : it 's the writer\\/director 's `best'"


def test_treebank_restores_brackets_clitics_and_quotes():
    assert clean([RAW], "treebank") == ["The \" film \" (2002) isn't bad : it's the writer/director's 'best'"]


def test_treebank_leaves_quoted_words_apart():
    assert clean(["he said 'stop' and 'deal'"], "treebank") == ["he said 'stop' and 'deal'"]


def test_none_changes_nothing():
    assert clean([RAW], "none") == [RAW]
