"""What labelling and survey tools add to a table. Each tool is an entry in `TOOLS`, and no other code names one."""

import re
from dataclasses import dataclass

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from tercet.schema.cells import Cells, as_list, matches, parsed
from tercet.schema.votes import NOTHING_CHOSEN
from tercet.tables import Table
from tercet.tables.table import TEXT, is_blank
from tercet.tables.values import as_json
from tercet.wording import whole_characters


@dataclass(frozen=True)
class Tool:
    """The form of a tool's export. `bookkeeping` and `labels` are patterns of the columns' names."""

    name: str
    marks: dict[str, str]  # the columns that identify it, each with a pattern that its first cells match
    bookkeeping: str  # its own records, which are neither texts nor labels
    labels: tuple[str, ...] = ()  # where its answers are; of these, the first that varies holds the label
    # The rest is for exports that have a row for each judgement.
    item: str = ""  # the column that is the same for all judgements of one text
    voter: str = ""  # the column that is filled wherever a judgement was handed in, even an empty one
    status: str = ""  # the column that says what became of a judgement
    withdrawn: str = ""  # the pattern of a status that is no vote
    denied: str = ""  # that of a status that says no to the label that was put to the annotator
    legend: str = ""  # the column that lists each numbered option with its text
    lists_unread: bool = False  # whether `[]` marks a text that nobody has read


def _label_studio(key: str) -> Tool:
    return Tool(
        "Label Studio",
        marks={"data": r"^\{", key: ""},
        bookkeeping=rf"(?!data\b|{key}\[.*\.value\.).*",
        labels=(rf"{key}\[\]\.result\[.*\]\.value\.(choices|taxonomy|rating|number)",),
    )


def _prodigy(mark: str) -> Tool:
    return Tool(
        "Prodigy",
        marks={"answer": "^(accept|reject|ignore|)$", mark: ""},
        bookkeeping=r"(_|options|config|tokens|versions).*|score|priority",
        # Annotators choose among options, or judge several labels one by one, or say yes or no to a single label.
        labels=("accept", "label", "answer"),
        item="_input_hash",
        status="answer",
        withdrawn="^(ignore|)$",
        denied="^reject$",
        legend="options",
    )


def _argilla(*marks: str) -> Tool:
    return Tool(
        "Argilla",
        marks=dict.fromkeys(marks, ""),
        bookkeeping=r"status|_server_id|(suggestions|vectors)\b.*|.*\.suggestion.*|.*responses.*\.(status|user\w*)",
        labels=(r"responses\..*\[\]\.value|.*\.responses",),
    )


TOOLS = [
    *map(_label_studio, ["annotations", "completions"]),
    Tool(
        "Label Studio",  # its flat exports
        marks={"annotation_id": "", "annotator": ""},
        bookkeeping="annotation_id|annotator|lead_time|agreement",
        item="id",
        voter="annotation_id",
    ),
    Tool("doccano", dict.fromkeys(["id", "label", "Comments"], ""), "Comments.*", lists_unread=True),
    Tool(
        "doccano",
        marks=dict.fromkeys(["id", "text", "annotations"], ""),
        bookkeeping=r"annotation_approver|annotations\[\]\.(?!label$).*",
    ),
    *map(_prodigy, ["_task_hash", "_input_hash", "accept", "label"]),
    _argilla("fields", "responses"),
    _argilla("status", "_server_id"),
    Tool(
        "Mechanical Turk",
        marks={"HITId": "", "WorkerId": ""},
        bookkeeping=r"(?!Input\.|Answer\.).*",
        labels=(r"Answer\..*",),
        item="HITId",
        voter="WorkerId",
        status="AssignmentStatus",
        withdrawn="^Rejected$",
    ),
    Tool(
        "Qualtrics",
        marks={"StartDate": "", "ResponseId": ""},
        bookkeeping=r"Status|Progress|Duration.*|Finished|Recipient.*|ExternalReference|Location.*|DistributionChannel"
        r"|UserLanguage|Q_.*",
    ),
]
MARKED_ROWS = 200  # the first rows, whose cells must match a tool's marks


def tool_of(table: Table) -> Tool | None:
    """The tool whose export this table is, if any."""
    for tool in TOOLS:
        if all(_has_mark(table, name, pattern) for name, pattern in tool.marks.items()):
            return tool
    return None


def _has_mark(table: Table, name: str, pattern: str) -> bool:
    return name in table.columns and bool(matches(table.column(name)[:MARKED_ROWS], pattern).all())


def item_ids(table: Table) -> pa.ChunkedArray | None:
    """Which text each row judges, if the table has a row for each judgement."""
    tool = tool_of(table)
    return table.column(tool.item) if tool and tool.item in table.columns else None


def cast_votes(table: Table, name: str, column: pa.ChunkedArray) -> pa.ChunkedArray:
    """The cells of the label column `name`, blank wherever the table's tool says that the judgement was withdrawn."""
    tool = _answered_in(table, name)
    if not tool or tool.status not in table.columns:
        return column
    return pc.if_else(matches(table.column(tool.status), tool.withdrawn), "", column)


def ballots(table: Table, name: str, column: pa.ChunkedArray) -> pa.ChunkedArray:
    """As `cast_votes`, with each vote in full: options by name, a no as a no, and an empty answer as `[]`."""
    tool = _answered_in(table, name)
    if not tool:
        return column
    if tool.legend in table.columns:
        column = _with_names(column, table.column(tool.legend))
    if tool.lists_unread:
        column = pc.if_else(pc.equal(column, NOTHING_CHOSEN), "", column)
    if tool.voter in table.columns and np.isnan(Cells.of(column).numbers).all():  # a score cannot be "none"
        handed_in = ~is_blank(table.column(tool.voter))
        column = pc.if_else(handed_in & is_blank(column), NOTHING_CHOSEN, column)
    if tool.denied and name != tool.status:
        column = _judged(column, matches(table.column(tool.status), tool.denied))
    return cast_votes(table, name, column)


def _answered_in(table: Table, name: str) -> Tool | None:
    """The table's tool, unless it keeps its answers in other columns than this one."""
    tool = tool_of(table)
    is_elsewhere = tool and tool.labels and not any(re.fullmatch(pattern, name) for pattern in tool.labels)
    return None if is_elsewhere else tool


def _judged(column: pa.ChunkedArray, denied: np.ndarray) -> pa.ChunkedArray:
    """Each label that was put to an annotator, as a yes or a no to it alone. A denied list of choices is no vote."""
    put = len(Cells.of(column).spellings())
    cells = []
    for cell, is_denied in zip(column.to_pylist(), denied.tolist(), strict=True):
        if cell and put > 1 and as_list(cell) is None:
            cells.append(as_json({cell: not is_denied}))
        else:
            cells.append("" if is_denied else cell)
    return pa.chunked_array([pa.array(cells, TEXT)])


def _with_names(column: pa.ChunkedArray, legends: pa.ChunkedArray) -> pa.ChunkedArray:
    """Lists of choices with each option's number replaced by its text, as that row's legend gives it."""
    cells = []
    for cell, legend in zip(column.to_pylist(), legends.to_pylist(), strict=True):
        chosen = as_list(cell)
        if chosen and all(map(str.isdecimal, chosen)):
            options = [option for option in parsed(legend) or () if isinstance(option, dict) and option.get("text")]
            names = {str(option.get("id")): str(option["text"]) for option in options}
            cell = as_json([names.get(number, number) for number in chosen])
        cells.append(whole_characters(cell))
    return pa.chunked_array([pa.array(cells, TEXT)])
