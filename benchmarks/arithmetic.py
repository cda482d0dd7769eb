"""How far each arithmetic moves a run's probabilities on a GPU, from those of plain fp32.

python benchmarks/arithmetic.py RUN TABLE
"""

import argparse
from unittest import mock

import numpy as np
import torch

import tercet
from tercet.schema.columns import text_columns
from tercet.tables import read_table


def fp16_product(x, weight, bias=None):
    out = torch.mm(x.half(), weight.half().T, out_dtype=torch.float32)
    return out if bias is None else out + bias


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("run")
    parser.add_argument("table")
    parser.add_argument("--rows", type=int, default=10_000)
    settings = parser.parse_args()
    with mock.patch("tercet.inference.backends.torch_backend.cuda_kernels", return_value={}):
        plain = tercet.load(settings.run)
    columns = [column.to_pylist() for column in text_columns(read_table(settings.table), plain.task().text)]
    rows = (columns[0] if len(columns) == 1 else list(zip(*columns, strict=True)))[: settings.rows]
    exact = plain.predict_proba(rows)

    def show(name, model):
        moved = np.abs(model.predict_proba(rows) - exact).max(1)
        print(f"{name:28} at most {moved.max():.1e}; over 1e-3 on {(moved > 1e-3).sum():,} of {len(rows):,} rows")

    for precision in "fp32", "fp16", "bf16":
        show(f"precision {precision}", tercet.load(settings.run, precision=precision))
    with mock.patch("tercet.model.kernels.linear.product", fp16_product):
        show("fp16 products, all else fp32", plain)
    torch.set_float32_matmul_precision("high")
    show("TF32", plain)


if __name__ == "__main__":
    main()
