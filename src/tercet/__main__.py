"""The program's own process, where it may change what a library must not."""

import gc
import sys

from tercet.cli.main import main


def run() -> None:
    gc.set_threshold(100_000)  # importing torch makes a million objects, and none of them is garbage
    if sys.argv[1:] and "--help" not in sys.argv:
        _keep_pandas_out()
    try:
        main()
    finally:
        gc.freeze()  # so that the collector does not look through those objects at exit either


def _keep_pandas_out() -> None:
    """pyarrow looks for pandas once, and importing it takes longer than reading most tables. No command needs it."""
    import pyarrow

    class Absent:
        def find_spec(self, name: str, path: object = None, target: object = None) -> None:
            if name == "pandas":
                raise ModuleNotFoundError(name=name)

    sys.meta_path.insert(0, Absent())
    pyarrow.array([])
    del sys.meta_path[0]


if __name__ == "__main__":
    run()
