"""Reading a table as a trained task does."""

from tercet.data.input_spec import InputSpec
from tercet.data.labelled import Remarks, read_tables
from tercet.data.readers import reader_for


def labelled_rows(source, *, text, label, task_type, options):
    """The rows, the notes and the warnings."""
    remarks = Remarks()
    reader = reader_for(task_type)
    tables = read_tables(source, options, [*(options.text or text), *(options.label or [label])], remarks)
    table = reader.other_table(tables, InputSpec.of(text), options.text, remarks)
    targets = reader.targets(table, task_type, label, next(iter(options.label), None), remarks)
    return table.rows(targets), remarks.notes, remarks.warnings


def find_texts(table, trained, given):
    spec, notes = InputSpec.of(trained).find_in(table, given)
    return spec.columns, notes
