"""A result as a notebook shows it."""

from html import escape

from tercet.reporting.result import Result


def result_html(result: Result) -> str:
    """A plain table, which takes the notebook's own style."""
    headings, rows = result.grid()
    body = "".join(_row(cells, bold=main) for cells, main in rows)
    remarks = result.warnings() + ["These are the scores before refitting on the dev rows."] * result.refit
    table = f"<table><thead>{_row(headings, 'th')}</thead><tbody>{body}</tbody></table>"
    # The classes stop notebooks from reading `$` as maths.
    return f'<div class="tex2jax_ignore mathjax_ignore">{table}{"".join(f"<p>{escape(r)}</p>" for r in remarks)}</div>'


def _row(cells: list[str], tag: str = "td", bold: bool = False) -> str:
    style = ' style="font-weight:bold"' if bold else ""
    return f"<tr{style}>{''.join(f'<{tag}>{escape(cell)}</{tag}>' for cell in cells)}</tr>"
