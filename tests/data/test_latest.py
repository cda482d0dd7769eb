from datetime import UTC, datetime, timedelta, timezone

import numpy as np
import pytest

from tercet.data.load import load_tasks
from tercet.errors import TercetError
from tercet.recipe.recipe import Recipe

ORDER = np.random.default_rng(0).permutation(100).tolist()
MOMENTS = [datetime(2023, 11, 20, 9) + timedelta(hours=31 * step) for step in ORDER]


def table(times, labels=None):
    labels = labels or ["ab"[place % 2] for place in range(len(times))]
    return [{"text": f"some text {n}", "label": labels[n], "sent": time} for n, time in enumerate(times)]


def load(rows, **keys):
    (task,) = load_tasks(Recipe(train=rows, **{"text": "text", "label": "label"} | keys))
    return task


def steps(rows):
    return sorted(ORDER[line - 1] for line in rows.lines)


@pytest.mark.parametrize(
    "form",
    [
        "%Y-%m-%d",
        "%Y-%m-%dT%H:%M:%S.%fZ",
        "%d.%m.%Y %H:%M",
        "%m/%d/%Y %I:%M %p",
        "%d-%b-%Y",
        "%B %d, %Y",
        "%a, %d %b %Y %H:%M:%S +0100",
        "%Y年%m月%d日",
        "%Y%m%d",
        "%s",
    ],
)
def test_the_latest_rows_are_the_dev_rows(form):
    times = [str(int(moment.timestamp())) if form == "%s" else moment.strftime(form) for moment in MOMENTS]
    task = load(table(times), time="sent")
    assert steps(task.dev) == list(range(80, 100))
    assert any(f"from {times[ORDER.index(80)]} on" in note for note in task.notes)


def test_typed_times_zones_and_clocks_of_twelve_hours_are_followed():
    start = datetime(2024, 3, 20, tzinfo=UTC)
    moments = [start + timedelta(minutes=9 * step) for step in ORDER]
    zoned = [
        moment.astimezone(timezone(timedelta(minutes=90 * (n % 7 - 3)))).isoformat() for n, moment in enumerate(moments)
    ]
    for times in (moments, zoned, [moment.strftime("%Y-%m-%d %I:%M %p") for moment in moments]):
        assert steps(load(table(times), time="sent").dev) == list(range(80, 100))


def test_dates_that_can_be_read_two_ways_are_asked_about():
    rows = table([f"{1 + step // 10}/{1 + step % 10}/2024" for step in ORDER])
    with pytest.raises(TercetError, match=r"--time 'sent:dmy' \(day first\) or --time 'sent:mdy'"):
        load(rows, time="sent")
    assert steps(load(rows, time="sent:mdy").dev) == list(range(80, 100))
    assert {step % 10 for step in steps(load(rows, time="sent:dmy").dev)} == {8, 9}


@pytest.mark.parametrize("form", ["%Y-%m", "%b %Y"])
def test_rows_of_one_time_stay_on_one_side(form):
    times = [moment.strftime(form) for moment in MOMENTS]
    task = load(table(times), time="sent")
    assert steps(task.dev) == sorted(
        step for step, moment in zip(ORDER, MOMENTS, strict=True) if moment >= datetime(2024, 3, 1)
    )


def test_a_late_reply_an_undated_row_and_the_first_row_of_a_new_class_stay_in_training():
    rows = table([moment.isoformat() for moment in MOMENTS])
    rows[ORDER.index(99)]["text"] = "RE: " + rows[ORDER.index(0)]["text"]
    rows[ORDER.index(98)]["sent"] = ""
    for step in (90, 91):
        rows[ORDER.index(step)]["label"] = "new"
    task = load(rows, time="sent")
    assert steps(task.dev) == [step for step in range(78, 98) if step != 90]
    assert "1 row with no 'sent'" in task.warnings[-1]


@pytest.mark.parametrize(
    ("times", "keys", "message"),
    [
        (["2024-01-05"] * 19 + ["last week"], {}, "line 20: 'sent' holds 'last week', which is not a date"),
        (["2024-01-05"] * 20, {}, "No row .* is later than the rest"),
        ([""] * 20, {}, "No row .* is later than the rest"),
        (["2024-01-05"] * 20, {"time": "sant"}, "no column 'sant'"),
        (["2024-01-05"] * 20, {"dev": table(["2024-01-05"] * 4)}, "Leave one out"),
    ],
)
def test_what_gives_no_latest_rows_is_refused(times, keys, message):
    with pytest.raises(TercetError, match=message):
        load(table(times), **{"time": "sent"} | keys)


def test_the_column_of_times_is_never_taken_for_the_label():
    rows = [{"text": f"some text {n}", "kind": "ab"[n % 2], "week": n // 8} for n in range(40)]
    assert load(rows, text=[], label=[], time="week").settings.label == ["kind"]


def test_labels_that_drift_draw_a_hint_and_steady_ones_do_not():
    random = np.random.default_rng(1)
    times = [f"{datetime(2023, 1, 1) + timedelta(days=day):%d/%m/%Y}" for day in range(400)]

    def hinted(late_share):
        labels = ["ab"[int(random.random() < (late_share if day >= 320 else 0.2))] for day in range(400)]
        return any("--time 'sent'" in note for note in load(table(times, labels)).notes)

    assert hinted(0.6)
    assert not any(hinted(0.2) for _ in range(10))
