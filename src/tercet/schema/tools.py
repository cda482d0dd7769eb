"""What labelling and survey tools add to a table: where their label is, which rows count, and their bookkeeping."""

import re
from collections.abc import Sequence

import numpy as np
import pyarrow.compute as pc

from tercet.schema.cells import Cells, matches
from tercet.tables import Table

# For each tool: the columns that identify its export, and the pattern of its bookkeeping columns.
BOOKKEEPING = [
    ({"annotation_id", "annotator"}, r"annotation_id|annotator|lead_time|agreement"),  # Label Studio's flat exports
    ({"data", "annotations"}, r"(?!data\b|annotations\[.*\.value\.).*"),
    ({"data", "completions"}, r"(?!data\b|completions\[.*\.value\.).*"),
    ({"id", "text", "label", "Comments"}, r"Comments.*"),  # doccano
    ({"id", "text", "annotations"}, r"annotation_approver|annotations\[\]\.(?!label$).*"),
    ({"_task_hash"}, r"(_|options|config|tokens|versions).*|score|priority"),  # Prodigy
    (
        {"StartDate", "ResponseId"},  # Qualtrics
        r"Status|Progress|Duration.*|Finished|Recipient.*|ExternalReference|Location.*|DistributionChannel|UserLanguage"
        r"|Q_.*",
    ),
]
# Where Label Studio's controls for a whole text put their answers.
CHOSEN = re.compile(r"(annotations|completions)\[\]\.result\[.*\]\.value\.(choices|taxonomy|rating|number)")


def is_bookkeeping(table: Table, name: str) -> bool:
    """Whether the column is a tool's own record, and so neither a text nor a label."""
    # Many tables have a column `data`. Only in Label Studio's does it hold JSON.
    is_label_studio = "data" in table.columns and matches(table.column("data")[:20], r"^\{").all()
    for marks, pattern in BOOKKEEPING:
        is_this_tool = marks <= set(table.columns) and (is_label_studio or "data" not in marks)
        if is_this_tool and re.fullmatch(pattern, name):
            return True
    return False


def tool_labels(table: Table, names: Sequence[str]) -> tuple[list[str], str]:
    """Which of these columns a tool keeps its labels in, and a note on that. Both are empty if no tool is known."""
    if chosen := list(filter(CHOSEN.fullmatch, names)):
        return chosen, "Label Studio's export: a task has no label if it was skipped, or if its annotators tie."
    if not _is_prodigy(table):
        return [], ""
    # Annotators choose among options, or judge several labels one by one, or say yes or no to a single label.
    several = "label" in table.columns and len(Cells.of(table.column("label")).spellings()) > 1
    if "accept" in table.columns:
        label = "accept"
    elif several:
        label = "label"
    else:
        label = "answer"
    verdicts = "ignored" if label == "answer" else "ignored or rejected"
    labels = [label] if label in names else []
    return labels, f"Prodigy's export: a row has no label if it was {verdicts}."


def unannotated(table: Table, label: str) -> np.ndarray | None:
    """The rows whose cell in this column is no label, by the tool's own account."""
    if _is_prodigy(table) and label in ("accept", "label", "answer"):
        return ~matches(table.column("answer"), "^(accept|reject)$" if label == "answer" else "^accept$")
    if label == "label" and {"id", "Comments"} <= set(table.columns):  # doccano exports every text
        return np.asarray(pc.equal(table.column(label), "[]"))
    return None


def _is_prodigy(table: Table) -> bool:
    if "answer" not in table.columns or not {"_task_hash", "_input_hash", "accept", "label"} & set(table.columns):
        return False
    return bool(matches(table.column("answer"), "^(accept|reject|ignore|)$").all())
