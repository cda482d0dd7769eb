"""Speed and score of the ONNX exports, beside sentence-transformers on the same weights.

    python -m venv peer && peer/bin/pip install 'sentence-transformers[onnx]'
    pip install openvino nncf
    python benchmarks/export.py RUN --peer peer/bin/python --openvino

RUN has one task, and its dev rows are the input. The ONNX backend of sentence-transformers pins an older transformers,
so it needs an environment of its own. Each contender is a warm process, and they take turns, from texts to outputs.
"""

import argparse
import json
import os
import subprocess
import sys
import tempfile
from pathlib import Path
from statistics import median

import numpy as np

from tercet.metrics.scores import metric
from tercet.runs.run import open_run
from tercet.runs.sources import reread

TERCET = """
import tercet
model = tercet.load(folder)
predict = lambda rows: model.predictor.outputs(model.task().name, model.task().input_spec.parse(rows))
"""
PEER = """
import sentence_transformers as st
pairs = len(rows[0]) == 2
load = st.CrossEncoder if pairs else st.SentenceTransformer
if options.get("backend"):
    options["model_kwargs"] = {"file_name": "onnx/model_qint8_avx512_vnni.onnx"}
    if not Path(folder, options["model_kwargs"]["file_name"]).exists():
        st.export_dynamic_quantized_onnx_model(load(folder, backend="onnx"), "avx512_vnni", folder)
size = options.pop("batch_size", 32)
model = load(folder, device="cpu", **options)
predict = lambda rows: (model.predict if pairs else model.encode)([r if pairs else r[0] for r in rows], batch_size=size)
"""
# Static int8, calibrated on 300 rows as optimum-intel does. Batches are sorted by length, and run on every stream.
OPENVINO = """
import numpy as np, openvino as ov, transformers
tokenizer, saved = transformers.AutoTokenizer.from_pretrained(folder), Path(folder, "static-int8.xml")
def padded(part):
    return {key: np.array(ids) for key, ids in tokenizer(*map(list, zip(*part)), padding=True, truncation=True).items()}
if not saved.exists():
    import nncf, sentence_transformers as st, torch
    pairs, example = len(rows[0]) == 2, padded(rows[:2])
    class Whole(torch.nn.Module):
        def __init__(self):
            super().__init__()
            self.model = (st.CrossEncoder if pairs else st.SentenceTransformer)(folder, device="cpu").eval()
        def forward(self, *inputs):
            return self.model(dict(zip(example, inputs)))["scores" if pairs else "sentence_embedding"]
    graph = ov.convert_model(Whole(), example_input=tuple(map(torch.from_numpy, example.values())))
    samples = nncf.Dataset([list(padded([row]).values()) for row in rows[:300]])
    # The head, which reads one vector a row, stays in fp32 as Tercet's does. Quantised, it loses a score's range.
    products = [op for op in graph.get_ops() if op.get_type_name() == "MatMul"]
    head = nncf.IgnoredScope([op.get_friendly_name() for op in products if len(op.get_output_partial_shape(0)) == 2])
    ov.save_model(nncf.quantize(graph, samples, model_type=nncf.ModelType.TRANSFORMER, ignored_scope=head), saved)
queue = ov.AsyncInferQueue(ov.compile_model(saved, "CPU", {"PERFORMANCE_HINT": options["hint"]}))
def predict(rows):
    encoded, size, found = tokenizer.backend_tokenizer.encode_batch_fast(inputs(rows)), options["batch_size"], {}
    order = np.argsort([len(row) for row in encoded])
    queue.set_callback(lambda done, part: found.update(zip(part, done.get_output_tensor().data.copy())))
    for part in np.split(order, range(size, len(rows), size)):
        batch = np.zeros((len(fields), len(part), len(encoded[part[-1]])), np.int64)
        for place, row in enumerate(part):
            batch[:, place, : len(encoded[row])] = [getattr(encoded[row], field) for field in fields]
        queue.start_async(list(batch), part)
    queue.wait_all()
    return np.array([found[row] for row in range(len(rows))])
names = {"input_ids": "ids", "token_type_ids": "type_ids", "attention_mask": "attention_mask"}
fields = [names[key] for key in padded(rows[:1])]
tokenizer.backend_tokenizer.no_padding()
inputs = lambda rows: [tuple(row) if len(row) == 2 else row[0] for row in rows]
"""
WORKER = """
import json, sys, time
from pathlib import Path
answers, sys.stdout = sys.stdout, sys.stderr
folder, rows, options = json.loads(input())
{}
predict(rows[:32])
print(file=answers, flush=True)
for count in map(int, sys.stdin):
    start = time.perf_counter()
    outputs = predict(rows[:count])
    print(json.dumps([time.perf_counter() - start, outputs.reshape(count, -1).tolist()]), file=answers, flush=True)
"""


def ask(worker, question):
    print(json.dumps(question), file=worker.stdin, flush=True)
    return worker.stdout.readline() or sys.exit("A contender failed.")


def start(python, code, folder, rows, **options):
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
    worker = subprocess.Popen([python, "-c", WORKER.format(code)], **pipes)
    ask(worker, [str(folder), rows, options])
    return worker


def exported(run, folder, *words):
    if not folder.exists():
        subprocess.run([sys.executable, "-m", "tercet", "export", run, "--out", folder, *words], check=True)
    return folder


def measure(settings, work):
    run = open_run(settings.run)
    (task,) = run.manifest.tasks.values()
    dev = reread(run, task.name, "dev")
    rows = list(zip(*(column.to_pylist() for column in dev.inputs.texts), strict=True))
    peer = exported(settings.run, work / "peer", "--to", "sentence-transformers")
    workers = {
        "sentence-transformers": start(sys.executable, PEER, peer, rows),
        "Tercet, ONNX": start(sys.executable, TERCET, exported(settings.run, work / "onnx"), rows),
        "Tercet, ONNX int8": start(sys.executable, TERCET, exported(settings.run, work / "int8", "--int8"), rows),
    }
    for size in settings.peer_batches if settings.peer else []:
        workers[f"its ONNX int8, batch {size}"] = start(
            settings.peer, PEER, peer, rows, backend="onnx", batch_size=size
        )
    for hint, size in [("LATENCY", 32), ("THROUGHPUT", 8), ("THROUGHPUT", 32)] if settings.openvino else []:
        name = f"OpenVINO int8, {hint.lower()}, {size}"
        workers[name] = start(sys.executable, OPENVINO, peer, rows, hint=hint, batch_size=size)

    turns = {name: [] for name in workers}
    for _ in range(settings.rounds):
        for name, worker in workers.items():
            turns[name].append(json.loads(ask(worker, len(rows))))
    print(f"{len(rows):,} rows; the median of {settings.rounds} rounds")
    for name, worker in workers.items():
        seconds, outputs = zip(*turns[name], strict=True)
        ratios = [theirs / mine for (theirs, _), mine in zip(turns["sentence-transformers"], seconds, strict=True)]
        lone = median(json.loads(ask(worker, 1))[0] for _ in range(30))
        print(
            f"{name:32}{len(rows) / median(seconds):7,.0f} rows/s {median(ratios):5.2f}x"
            f" ({min(ratios):.2f} to {max(ratios):.2f})  one row {1000 * lone:5.1f} ms"
            f"  {task.metric} {metric(task.type, task.metric, np.array(outputs[0]), dev.targets):.4f}"
        )
    for worker in workers.values():
        worker.communicate()


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("run")
    parser.add_argument("--peer", help="a Python that has sentence-transformers[onnx]")
    parser.add_argument("--peer-batches", type=int, nargs="+", default=[32, 8], help="its default is 32")
    parser.add_argument("--openvino", action="store_true", help="also time OpenVINO's static int8")
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--work", type=Path, help="keep the exports here, and use those that are here already")
    settings = parser.parse_args()
    os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")
    os.environ.setdefault("CI", "true")  # which turns off OpenVINO's telemetry
    with tempfile.TemporaryDirectory() as scratch:
        measure(settings, settings.work or Path(scratch))


if __name__ == "__main__":
    main()
