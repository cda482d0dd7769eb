"""A result as a notebook shows it."""

from html import escape

from tercet.reporting.result import Result


def result_html(result: Result) -> str:
    """A plain table, which takes the notebook's own style."""
    trained = any(task.train for task in result.tasks.values())
    rows = [_row(["task", "rows", "metric", "dev" if trained else "score", "baseline", *["train"] * trained], "th")]
    for name, task in result.tasks.items():
        for place, metric in enumerate(sorted(task.metrics, key=lambda metric: metric != task.metric)):
            columns = [task.metrics, task.baseline, *[task.train] * trained]
            values = [f"{scores[metric]:.3f}" if metric in scores else "" for scores in columns]
            start = ["", ""] if place else [name, f"{task.rows:,}"]
            rows.append(_row([*start, metric, *values], bold=not place))
    if len(result.tasks) > 1 and result.overall is not None:
        rows.append(_row(["overall", "", "plain mean", f"{result.overall:.3f}"], bold=True))
    remarks = result.warnings() + ["These are the scores before refitting on the dev rows."] * result.refit
    table = f"<table><thead>{rows[0]}</thead><tbody>{''.join(rows[1:])}</tbody></table>"
    # The classes stop notebooks from reading `$` as maths.
    return f'<div class="tex2jax_ignore mathjax_ignore">{table}{"".join(f"<p>{escape(r)}</p>" for r in remarks)}</div>'


def _row(cells: list[str], tag: str = "td", bold: bool = False) -> str:
    style = ' style="font-weight:bold"' if bold else ""
    return f"<tr{style}>{''.join(f'<{tag}>{escape(cell)}</{tag}>' for cell in cells)}</tr>"
