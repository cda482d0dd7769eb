"""Feature columns: how they are read and chosen, what is learnt from them, and what is said of the unused ones."""

import json
import random
from datetime import UTC, date, datetime, timedelta

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
import tiny
from fastapi.testclient import TestClient

import tercet
from tercet.data.features import Feature
from tercet.data.inputs import Inputs
from tercet.data.load import load_tasks
from tercet.data.rows import Rows
from tercet.data.task_types import Multiclass, Multilabel, Regression
from tercet.recipe.recipe import Recipe
from tercet.schema.cells import Cells
from tercet.serving.access import Access, Limits
from tercet.serving.app import create_app
from tercet.shallow.model import from_arrays
from tercet.shallow.trees import Trees
from tercet.sklearn import TextRegressor

NAN = float("nan")
MARCH_FOURTH = datetime(2024, 3, 4, tzinfo=UTC).timestamp()


@pytest.mark.parametrize(
    ("kind", "wanted"),
    [
        ("number", {"3.4k": 3400, "$1.2M": 1.2e6, "2 billion": 2e9, "3km": 3, "3 kg": 3, "45%": NAN}),
        ("number kg", {"3 kg": 3, "3KGs": 3, "3": 3, "300 g": NAN, "3 lb": NAN}),
        ("number %", {"45%": 45, "0.5 %": 0.5, "45 per cent": 45, "45": 45, "0": 0, "0.45": NAN}),
        ("date", {"2024-03-04": MARCH_FOURTH, "March 4, 2024": MARCH_FOURTH, "4/3/24": NAN, "04.03.2024": NAN}),
        ("dmy", dict.fromkeys(["4. März 2024", "4 mars 2024", "4 de março de 2024", "4 maart 2024"], MARCH_FOURTH)),
        ("dmy", {"1er juillet 1970": 181 * 86_400, "1 juin 1970": 151 * 86_400, "1 août 1970": 212 * 86_400}),
        ("number", {"2.8 out of 5": 2.8, "-$1,200.50": -1200.5, "(30)": -30, "1,250": 1250, "1.250": 1.25}),
        ("number", {"1,5": 1.5, "1 250 000 €": 1.25e6, "USD 7": 7, "1e-3": 0.001, "−４": -4, "٣": 3, ".5": 0.5}),
        ("number", {"": NAN, "N/A": NAN, "A12": NAN, "1e999": NAN, "1.2,3.4,5": NAN}),
        ("decimal-comma", {"1,250": 1.25, "1.250": 1250, "1.250,5": 1250.5, "1.5": 1.5}),
        ("dmy", dict.fromkeys(["4/3/24", "2024-03-04", "4 March 2024", "2024-03-04T01:00+01:00"], MARCH_FOURTH)),
        ("mdy", {"3/4/2024": MARCH_FOURTH, "13/4/2024": NAN, "2024": NAN, "": NAN}),
    ],
)
def test_a_cell_reads_the_same_alone_and_among_others(kind, wanted):
    def read(cells):
        return Feature.of(f"x:{kind}").read(Cells.plain(pa.chunked_array([cells], pa.large_string())))[0]

    np.testing.assert_allclose(read(list(wanted)), list(wanted.values()))
    np.testing.assert_allclose([read([cell])[0] for cell in wanted], list(wanted.values()))


def listings(count, seed):
    """A price follows the text, the size, the town and the weekend. `colour` is noise."""
    draw = random.Random(seed)
    rows = []
    for review in tiny.reviews(count, seed):
        size = draw.randrange(100)
        town = draw.choice(["Ayr", "Bath", "Cork"])
        day = date(2024, 1, 1) + timedelta(draw.randrange(360))
        price = size / 10 + 6 * (town == "Bath") + 5 * (day.weekday() > 4) + 4 * (review["label"] == "pos")
        features = {"size": f"{size} m²", "town": town, "day": day.isoformat(), "colour": draw.choice("rgb")}
        rows.append({"text": review["text"], **features, "price": price})
    return rows


def features_of(columns, features=True, **keys):
    rows = [row | {name: cell(n) for name, cell in columns.items()} for n, row in enumerate(tiny.reviews(60))]
    table = [{key: row[key] for key in ("text", "label", *columns)} for row in rows]
    (task,) = load_tasks(Recipe(train=table, text="text", label="label", features=features, **keys))
    return task.settings.features


def test_each_column_is_read_as_what_it_holds():
    columns = {
        "id": lambda n: n * 37 % 61,
        "row": lambda n: n,
        "notes": lambda n: f"note number {n}",
        "constant": lambda n: "same",
        "miles": lambda n: 10_000 + n * 7919 % 1000,
        "rate": lambda n: f"{n % 9},5 %" if n % 7 else "n/a",
        "zip": lambda n: f"0213{n % 4}",
        "weight": lambda n: ["5 kg", "300 g"][n % 2],
        "shop id": lambda n: n % 5,
        "sent": lambda n: f"{1 + n % 28}.{1 + n % 12}.2023",
    }
    wanted = ["miles:number", "rate:decimal-comma %", "zip:category", "weight:category", "shop id:category", "sent:dmy"]
    assert features_of(columns) == wanted
    lettered = {"flat": lambda n: f"{n % 5}{'AB'[n % 2]}", "views": lambda n: f"{n % 7}{['', 'k', 'M'][n % 3]}"}
    assert features_of(lettered) == ["flat:category", "views:number"]
    assert features_of(columns, ["ZIP:number", "weight"]) == ["zip:number", "weight:category"]
    assert features_of(columns, None) is None


def test_a_stored_feature_is_taken_as_it_is_from_a_table_in_which_it_does_not_vary():
    """As in a continued run, whose new rows are of one year and one town."""
    columns = {"year": lambda n: 2024, "town": lambda n: "Ayr", "size": lambda n: 5, "sold": lambda n: ""}
    stored = ["year:number", "town:category", "size:number m²", "sold:date"]
    assert features_of(columns, stored) == stored


def test_dates_with_the_year_first_say_nothing_of_the_order_of_later_ones():
    assert features_of({"sent": lambda n: f"2023-01-{1 + n % 28:02}"}) == ["sent:date"]


@pytest.mark.parametrize(
    ("cell", "asked", "words"),
    [
        (lambda n: f"{1 + n % 9}/{1 + n % 7}/2023", True, "--feature 'x:dmy'"),
        (lambda n: f"{1 + n % 9},250", True, "--decimal"),
        (lambda n: f"note number {n}", "x", "few values that recur"),
        (lambda n: "ab"[n % 2], "x:number", "few numbers"),
        (lambda n: "ab"[n % 2], "x:categry", "'category'"),
        (lambda n: "ab"[n % 2], "label", "both a feature and the label"),
        (lambda n: "a", True, "no further column"),
    ],
)
def test_a_doubtful_feature_is_refused_with_its_remedy(cell, asked, words):
    with pytest.raises(tercet.TercetError, match=words):
        features_of({"x": cell}, asked)


@pytest.mark.parametrize("task_type", [Regression(), Multiclass(["a", "b"]), Multilabel(["a", "b"])])
def test_the_trees_learn_what_no_sum_of_columns_can(task_type):
    values = np.random.default_rng(0).normal(size=(500, 2))
    truth = (values[:, 0] > 0) ^ (values[:, 1] > 0)
    targets = task_type.targets_of(truth.astype(np.int64)) if task_type.labels else truth.astype(np.float32)
    rows = Rows.of(Inputs.of([""] * 500).with_features(values), targets)
    features = [Feature("x", "number"), Feature("y", "number")]
    prior = np.zeros(2) if task_type.labels else np.array([0.5])
    trees = from_arrays(Trees.fitted(task_type, rows.take(np.arange(400)), features, prior).arrays())
    assert np.mean((trees.outputs(rows.inputs[400:])[:, -1] > 0) == truth[400:]) > 0.9


@pytest.fixture(scope="module")
def priced(fit, tmp_path_factory):
    table = tiny.write_csv(tmp_path_factory.mktemp("listings") / "listings.csv", listings(240, 0))
    return fit(table, label="price", text="text", features=True, epochs=1)


def test_every_kind_of_column_is_learnt_and_credited(priced):
    new = listings(100, 1)
    assert np.abs(np.array(priced.predict(new)) - [row["price"] for row in new]).mean() < 1
    found = priced.task().contributions
    assert min(found[name] for name in ("text", "size", "town", "day")) > 0.05 > abs(found["colour"])
    assert "What each column contributes" in tercet.report(priced).page.read_text("utf-8")


def test_typed_blank_and_unseen_values_are_answered(priced, capsys):
    row = listings(1, 2)[0] | {"size": "50 m²", "town": "Bath"}
    typed = pd.DataFrame([row | {"size": 50, "town": " BATH", "day": pd.Timestamp(row["day"])}])
    assert priced.predict(typed) == pytest.approx(priced.predict([row]))
    changes = [{}, {"size": None}, {"size": "big"}, {"town": "Oslo"}, {"town": "Ayr"}, {"text": ""}]
    usual, blank, unread, unseen, cheap, textless = priced.predict([row | change for change in changes])
    assert blank == pytest.approx(unread) and abs(blank - usual) < 1.5
    assert cheap < unseen < usual and abs(textless - usual) < 5
    assert "line 3: 'size' holds 'big', which is no number" in capsys.readouterr().err
    with pytest.raises(tercet.TercetError, match="lacks 'town'"):
        priced.predict(typed.drop(columns="town"))
    with pytest.raises(tercet.TercetError, match="Give a data frame or a list of dicts"):
        priced.predict(["a text"])


def test_the_server_guesses_nothing(priced):
    row = listings(1, 2)[0]
    with TestClient(create_app(priced, Limits(), Access()), base_url="http://localhost") as client:

        def post(inputs):
            return client.post("/predict", json={"inputs": inputs})

        for sent in (row, row | {"size": None}, row | {"size": 7.5, "text": ""}):
            assert post(sent).json()[0]["score"] == pytest.approx(priced.predict([sent])[0], abs=1e-4)
        refusals = [("a text", "an object with"), ({"text": "a"}, "lacks 'size'"), (row | {"day": "soon"}, "no date")]
        refusals.append((row | {"size": "540 ft²"}, "no number in 'm²'"))
        for sent, words in [*refusals, ([row, {}], "Row 2 is empty"), ([], "empty")]:
            assert post(sent).status_code == 422 and words in post(sent).json()["error"]
        assert client.get("/info").json()["tasks"]["price"]["features"]["day"] == "date"


def test_a_continued_run_keeps_the_features_and_what_they_taught(priced, fit):
    """The new rows lack the dear town."""
    later = [row for row in listings(120, 3) if row["town"] != "Bath"]
    model = fit(later, model=priced, label="price", text="text", max_steps=1)
    row = listings(1, 2)[0] | {"size": "50"}
    dear, cheap = model.predict([row | {"town": "Bath"}, row | {"town": "Ayr"}])
    assert model.task().features == priced.task().features and dear - cheap > 3


@pytest.mark.parametrize("seed", range(3))
def test_a_few_new_rows_written_another_way_do_not_cost_a_run_its_features(priced, fit, seed):
    later = [row | {"size": row["size"].replace(" ", ",5 ")} for row in listings(12, 4 + seed)]
    model = fit(later, model=priced, label="price:regression", text="text", max_steps=1)
    new = listings(100, 1)
    assert "size:decimal-comma m²" in model.task().features
    assert np.abs(np.array(model.predict(new)) - [row["price"] for row in new]).mean() < 2


def test_a_continued_run_says_that_other_features_leave_the_earlier_ones_behind(priced, fit, capsys):
    model = fit(listings(40, 3), model=priced, label="price", text="text", features=["town"], max_steps=1)
    assert "earlier" not in model.task().blend and "is left behind" in " ".join(capsys.readouterr().err.split())


def test_scikit_learn_takes_a_frame_with_features(checkpoint):
    frame = pd.DataFrame(listings(160, 0))
    prices = frame.pop("price")
    estimator = TextRegressor(checkpoint, features=["size", "town", "day", "colour"], max_steps=1)
    estimator.fit(frame[:120], prices[:120])
    assert estimator.score(frame[120:], prices[120:]) > 0.8 and estimator.n_features_in_ == 5


def test_check_estimates_the_unused_columns_and_flags_one_that_gives_the_label_away(cli, checkpoint, tmp_path):
    rows = [row | {"dear": row["price"] > 10} for row in listings(240, 0)]
    words = tiny.write_csv(tmp_path / "listings.csv", rows), "--label", "price", "--model", checkpoint, "--json"
    done = cli("check", *words)
    found = json.loads(done.out)["tasks"]["price"]["other_columns"]
    assert [name for name, column in found["columns"].items() if column["gives_away"]] == ["dear"]
    assert found["columns"]["colour"]["explains"] < 0.03 and found["score_without"] < 0.6 < 0.85 < found["score_with"]
    assert "--features for all" in " ".join(done.err.split())
    task = json.loads(cli("check", *words, "--feature", "dear", "--no-baselines").out)["tasks"]["price"]
    assert task["features"] == {"dear": "category"} and "tied to 'dear'" in task["warnings"][0]
