"""What MLflow loads from an export. Saved models name this module, so it must keep its place."""

from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa

from tercet.inference.batch_predictor import BatchPredictor
from tercet.inference.model import load


class MlflowModel:
    def __init__(self, folder: Path, threads: int | None = None) -> None:
        model = load(folder, threads=threads)
        # This asks for confidences, and abstains on nothing. Labels then never come as the only column, whose nulls
        # `spark_udf` would turn into text.
        min_confidence = 0 if any(task.type.labels for task in model.tasks.values()) else None
        self.predictor = BatchPredictor(model, min_confidence=min_confidence)

    def predict(self, frame: pd.DataFrame, params: Any = None) -> pd.DataFrame:
        """Predict each row of a frame.

        Args:
            frame: Rows with the columns of the model's signature.
            params: MLflow's options for one call, of which there are none.

        Returns:
            A frame of the predictor's `schema`, with the same index.
        """
        answers = self.predictor.answers(frame)
        return pd.DataFrame(dict(zip(answers.column_names, map(_for_pandas, answers), strict=True)), frame.index)


def _for_pandas(column: pa.ChunkedArray) -> Any:
    """In Arrow's types, since NumPy's would make a null NaN, which MLflow's server would write into its JSON."""
    return _WithNulls(column) if column.null_count else pd.arrays.ArrowExtensionArray(column)


class _WithNulls(pd.arrays.ArrowExtensionArray):
    """A column that keeps its nulls when `spark_udf` casts it to the NumPy type of its own values.

    That cast would make a missing label the text "nan", and would fail on a missing integer or boolean.
    """

    def astype(self, dtype: Any, copy: bool = True) -> Any:
        own = {pa.string(): np.str_, pa.int64(): np.int64, pa.bool_(): np.bool_}.get(self.dtype.pyarrow_dtype)
        if isinstance(dtype, np.dtype) and dtype.type is own and self.isna().any():
            return self.copy()
        return super().astype(dtype, copy)


def _load_pyfunc(path: str, model_config: dict[str, Any] | None = None) -> MlflowModel:
    """MLflow's entry point."""
    return MlflowModel(Path(path), (model_config or {}).get("threads"))
