from dataclasses import replace

import tiny
from markdown_it import MarkdownIt

from tercet.inference.model import Model
from tercet.runs.card import model_card
from tercet.runs.result import result_html
from tercet.runs.run import open_run


def test_the_card_has_the_scores_but_no_text_or_folder(multitask_run, tables):
    run = open_run(multitask_run)
    run.rows("sentiment")
    card = model_card(replace(run, folder=None))
    for task in run.manifest.tasks.values():
        assert f"| {task.metric} | {task.scores[task.metric]:.3f} |" in card
    assert str(tables) not in card and not any(row["text"] in card for row in tiny.reviews())


def test_labels_stay_text_in_markdown(classes_run):
    run = open_run(classes_run)
    run.manifest.tasks["label"].type.labels = ["<b>a|b</b>", "![x](y) *z*", "_a_ b_c `d`\n&amp;"]
    html = MarkdownIt().enable("table").render(model_card(run))
    for shown in ("&lt;b&gt;a|b&lt;/b&gt;", "![x](y) *z*", "_a_ b_c `d` &amp;amp;"):
        assert f"<td>{shown}</td>" in html


def test_a_notebook_shows_the_scores_and_escapes_names(classes_run):
    result = Model(open_run(classes_run)).result
    result.tasks = {"<i>": result.tasks["label"]}
    html = result_html(result)
    assert "<td>&lt;i&gt;</td>" in html and f"<td>accuracy</td><td>{result.metrics['accuracy']:.3f}</td>" in html
