"""An MLflow model: an ONNX export, with MLflow's files and a copy of Tercet's code beside it."""

import os
import re
import sys
import tempfile
from importlib import metadata
from pathlib import Path

import pyarrow as pa

import tercet

MLFLOW_TYPES = {pa.string(): "string", pa.int64(): "long", pa.float64(): "double", pa.bool_(): "boolean"}


def add_mlflow_files(folder: Path) -> None:
    """Make the ONNX export in `folder` an MLflow model too, and check that MLflow runs it."""
    os.environ.setdefault("MLFLOW_DISABLE_TELEMETRY", "true")  # MLflow would otherwise report its use
    import pandas as pd
    from mlflow import pyfunc
    from mlflow.models import ModelSignature
    from mlflow.types import ColSpec, Schema
    from mlflow.types.schema import AnyType

    from tercet.inference import mlflow_model

    model = mlflow_model.MlflowModel(folder)
    features = {name for task in model.predictor.model.tasks.values() for name in task.input_spec.feature_columns}
    # A feature may come as a number, a date or a text, such as `45%`.
    inputs = Schema([ColSpec(AnyType() if name in features else "string", name) for name in model.predictor.columns])
    answers = model.predictor.schema
    # Not required, since they may be null.
    outputs = Schema([ColSpec(MLFLOW_TYPES[field.type], field.name, required=False) for field in answers])
    example = pd.DataFrame({name: ["" if name in features else "A text."] for name in model.predictor.columns})
    with tempfile.TemporaryDirectory(dir=folder) as scratch:  # MLflow writes only into an empty folder
        saved = pyfunc.save_model(
            scratch,
            loader_module=mlflow_model.__name__,
            code_paths=[str(Path(tercet.__file__).parent)],
            signature=ModelSignature(inputs, outputs),
            input_example=example,
            pip_requirements=_requirements(),
            uv_project_path=scratch,  # else it would copy the files of any uv project in the current folder
            model_config={"threads": None},
        )
        for path in Path(scratch).iterdir():
            path.rename(folder / path.name)
    saved.model_size_bytes = sum(path.stat().st_size for path in folder.rglob("*") if path.is_file())
    saved.save(str(folder / "MLmodel"))

    search_path = sys.path.copy()
    try:
        pyfunc.load_model(str(folder)).predict(example)
    finally:
        sys.path[:] = search_path  # MLflow has put the copy of the code first


def _requirements() -> list[str]:
    """What a worker needs, at the versions that are installed here. The graphs run without torch."""
    core = [line for line in metadata.requires("tercet") or [] if "extra ==" not in line]
    names = {re.split(r"[^\w.-]", line)[0] for line in core} - {"torch"}
    names |= {"onnxruntime", "pandas", "mlflow-skinny"}  # the full MLflow brings that along
    return [f"{name}=={metadata.version(name)}" for name in sorted(names)]
