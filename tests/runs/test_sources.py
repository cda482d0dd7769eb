import numpy as np
import pytest
import tiny

import tercet
from tercet.data.load import load_tasks
from tercet.runs.run import open_run
from tercet.runs.sources import SourceMissing, own_tables, reread, reread_tables


def listed(rows):
    return list(
        zip(*(c.to_pylist() for c in rows.inputs.texts), rows.targets.tolist(), rows.lines, rows.sources, strict=True)
    )


def test_every_task_gets_back_its_rows(multitask_run, tables):
    run = open_run(multitask_run)
    for task in load_tasks(tercet.Recipe(tasks=tiny.three_tasks(tables))):
        assert listed(reread(run, task.name, "dev")) == listed(task.dev)
        assert listed(reread(run, task.name, "train")) == listed(task.train)


def test_caps_extra_files_and_read_settings_are_honoured(fit, tmp_path):
    rows = tiny.reviews(90)
    lines = [f"{row['text']};{row['label']};{row['topic']}\n" for row in rows[:60]]
    (tmp_path / "a.txt").write_text("".join(lines), "utf-16")
    tiny.write_csv(tmp_path / "b.csv", [{"words": row["text"], "mood": row["label"][0]} for row in rows[60:]])
    extra = {"train": str(tmp_path / "b.csv"), "text": "words", "label": "mood"}
    extra["label_map"] = {"p": "pos", "n": "neg", "m": "mid"}
    keys = {"train": str(tmp_path / "a.txt"), "header": False, "delimiter": ";", "text": "1", "label": "2"}
    recipe = tercet.Recipe(tasks={"mood": keys | {"max_rows": 30, "extra": [extra]}})
    (task,) = load_tasks(recipe)
    run = fit(recipe, epochs=1, balance=True, refit=True).run
    assert listed(reread(run, "mood", "train")) == listed(task.train)
    assert listed(reread(run, "mood", "dev")) == listed(task.dev)


def test_a_moved_or_changed_file_is_asked_for(fit, tmp_path):
    path = tiny.write_csv(tmp_path / "a.csv", tiny.reviews(40), ["text", "label"])
    run = fit(path, epochs=1).run
    before, moved = listed(reread(run, "label", "dev")), path.rename(tmp_path / "b.csv")
    with pytest.raises(SourceMissing, match="a.csv is no longer there.*--source FILE"):
        reread(run, "label", "dev")
    path.write_text(moved.read_text().replace("pos", "neg", 1))
    with pytest.raises(SourceMissing, match="has changed"):
        reread(run, "label", "train")
    with pytest.raises(SourceMissing, match="differ"):
        reread(run, "label", "dev", path)
    assert listed(reread(run, "label", "dev", [path, moved])) == before


def test_a_table_in_memory_is_asked_for(fit):
    rows = tiny.reviews(40)
    run = fit(rows, text="text", label="label", epochs=1).run
    with pytest.raises(SourceMissing, match="held in memory"):
        reread(run, "label", "dev")
    lines = run.rows("label")["lines"]
    assert reread(run, "label", "dev", rows).inputs.text.to_pylist() == [rows[n]["text"] for n in np.array(lines) - 1]


@pytest.mark.parametrize(("columns", "keys"), [(["text", "label"], {}), (["text"], {"classes": list(tiny.WORDS)})])
def test_a_file_of_training_may_have_no_labels(fit, tables, tmp_path, columns, keys):
    later = tiny.write_csv(tmp_path / "later.csv", [{"text": row["text"]} for row in tiny.reviews(20, 1)], columns)
    recipe = tercet.Recipe(train=[str(tables / "classes.csv"), str(later)], **keys)
    assert listed(reread(fit(recipe, epochs=1).run, "label", "train")) == listed(load_tasks(recipe)[0].train)


def test_votes_in_several_files_are_tallied_again(fit, tmp_path):
    files = []
    for worker in range(3):
        work = [
            {
                "HITId": n,
                "WorkerId": worker,
                "Input.text": row["text"],
                "Answer.mood": row["label"] if worker else "pos",
            }
            for n, row in enumerate(tiny.reviews(40))
        ]
        files.append(tiny.write_csv(tmp_path / f"{worker}.csv", work))
    run = fit(files, epochs=1, refit=False).run
    (task,) = load_tasks(tercet.Recipe(train=files))
    assert listed(reread(run, task.name, "dev")) == listed(task.dev)
    assert listed(reread(run, task.name, "train")) == listed(task.train)
    for_rehearsal = [listed(rows) for _, rows in reread_tables(own_tables(run.manifest.tasks[task.name]))]
    assert list(map(sorted, for_rehearsal)) == [sorted(listed(task.train + task.dev)), [], []]


def test_dev_rows_keep_their_targets_though_a_later_version_reads_their_cells_otherwise(classes_run, monkeypatch):
    run = open_run(classes_run)
    before = listed(reread(run, "label", "dev"))
    monkeypatch.setattr("tercet.data.labelled.label_column", lambda table, *_: table.column("text"))
    assert listed(reread(run, "label", "dev")) == before
    with pytest.raises(SourceMissing, match="now read as other classes"):
        reread(run, "label", "train")
