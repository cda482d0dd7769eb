"""The contract: every kind of run, put to every use.

A pair of a kind and a use either works and meets the use's checks, or is refused for the reason that `refusals.py`
lists. Anything else fails. The suite sees only what users see: the command line, the public Python API and HTTP.

To add a kind of run, add one entry to `KINDS`, in `kinds.py`.

To add a use, write one function under `@use`: in `commands.py`, `routes.py` or `library.py`. It takes a `Case`, calls
the product through `case.cli`, `case.post` or `case.call`, and asserts on the result. A command's use is named as it
is typed, such as "export --to onnx". A command, export target or route that has no use fails the suite.

The new entry meets all the others at once. List the pairs that it refuses in `REFUSALS`, and any that show a fault in
`FAULTS` until that is mended. A new command also takes a line in `test_commands.py`, which checks its help and
`--json`. `pytest tests/contract -k ensemble` runs one kind, and `-k suggest` one use.
"""

import pytest

pytest.register_assert_rewrite("contract.case", "contract.commands", "contract.library", "contract.routes")
