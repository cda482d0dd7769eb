"""Tables in and out: files as people save them, frames and lists."""

from tercet.tables.read import read_table, stream_table
from tercet.tables.table import Table
from tercet.tables.write import writer_for

__all__ = ["Table", "read_table", "stream_table", "writer_for"]
