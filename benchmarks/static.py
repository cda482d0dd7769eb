"""Static students and cascades, against fastText, model2vec and OpenVINO. Each result is one line of JSON.

    pip install fasttext-community 'model2vec[train,distill]' openvino nncf
    export OMP_NUM_THREADS=1 RAYON_NUM_THREADS=1
    python benchmarks/static.py scores data work --seeds 0 1 2
    python benchmarks/static.py speeds data work
    python benchmarks/static.py cascades data work --sets banking77 clinc
    python benchmarks/static.py stream data work --rows 1000000 10000000

A teacher, MiniLM, learns 2,000 random rows of a set. At most 8,000 more are the unlabelled texts. Scores are on the
set's own held-out file. The other commands time what `scores` left in the folder, in rows a CPU-second.
"""

import argparse
import json
import os
import pickle
import re
import subprocess
import sys
import time
from contextlib import redirect_stdout
from functools import cached_property, partial
from pathlib import Path
from statistics import median
from unittest import mock

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq
from pyarrow import csv
from sklearn.metrics import f1_score
from sklearn.preprocessing import MultiLabelBinarizer

import tercet
from tercet.inference.members import Reading, Request

# The training file, the held-out file, and the columns of the text and the label.
SETS = {
    "banking77": ("banking77/train.csv", "banking77/dev.csv", "text", "category"),
    "sst": ("ids-sst-train.csv", "ids-sst-dev.csv", "sentence", "sentiment"),
    "clinc": ("clinc/train.csv", "clinc/test.csv", "text", "intent"),
    "goemotions": ("goemotions/train.csv", "goemotions/dev.csv", "text", "labels"),
    "reviews": ("reviews/train.csv", "reviews/dev.csv", "review", "stars"),
}
ENCODER = "sentence-transformers/all-MiniLM-L6-v2"
LABELLED = 2000
UNLABELLED = 8000
# fastText's epochs and rate. A tenth of its rows choose among them, and each peer's threshold for several labels.
FASTTEXT_SETTINGS = [(5, 0.5), (25, 0.5), (50, 1.0)]
THRESHOLDS = [0.1, 0.2, 0.3, 0.4, 0.5]
ROUNDS = 3
ENCODER_ROWS = 1000  # on which a transformer is timed
MEASURED = """
import resource, subprocess, sys
subprocess.run(sys.argv[1:], check=True)
used = resource.getrusage(resource.RUSAGE_CHILDREN)
print([used.ru_utime + used.ru_stime, used.ru_maxrss])
"""


def say(**result):
    print(json.dumps(result), flush=True)


class Remembered:
    """A teacher's encoder, which reads each text once for all the seeds."""

    def __init__(self, encoders, path):
        self.encoders = encoders
        self.path = path
        self.known = pickle.loads(path.read_bytes()) if path.exists() else {}
        self.asked = 0

    def read(self, inputs, request, progress):
        texts = [text.strip() for text in inputs.text.to_pylist()]
        self.asked += len(texts)
        if new := [place for place, text in enumerate(texts) if text not in self.known]:
            both = Request(request.tokenization, outputs=("label",), vectors=("label",))
            found = self.encoders.read(inputs.take(np.array(new)), both, progress)
            readings = zip(found.outputs["label"], found.vectors["label"], strict=True)
            self.known.update(zip((texts[place] for place in new), readings, strict=True))
            self.path.write_bytes(pickle.dumps(self.known))
        outputs, vectors = map(np.array, zip(*(self.known[text] for text in texts), strict=True))
        reading = Reading(np.zeros(len(texts), np.int64), np.zeros(len(texts), bool))
        reading.outputs = dict.fromkeys(request.outputs, outputs)
        reading.vectors = dict.fromkeys(request.vectors, vectors)
        return reading


class Set:
    """One data set, and whatever has been made of it in its folder."""

    def __init__(self, name, data, work):
        self.name = name
        self.folder = work / name
        train, test, text, label = SETS[name]

        def read(file):
            rows = pd.read_csv(data / file, sep="\t" if name == "sst" else ",", dtype=str, keep_default_na=False)
            return rows[[text, label]].set_axis(["text", "label"], axis=1)

        rows = read(train)
        rows = rows.iloc[np.random.default_rng(0).permutation(len(rows))]
        self.labelled = rows[:LABELLED]
        self.unlabelled = rows[LABELLED : LABELLED + UNLABELLED].query("text.str.strip() != ''")[["text"]]
        held_out = read(test).query("text.str.strip() != ''")
        self.test = held_out.query("label != 'oos'")
        self.out_of_scope = list(held_out.query("label == 'oos'").text)
        self.several = name == "goemotions"

    @cached_property
    def teacher(self):
        if not (self.folder / "teacher").exists():
            self.folder.mkdir(parents=True, exist_ok=True)
            self.labelled.to_csv(self.folder / "labelled.csv", index=False)
            keys = {"text": "text", "label": "label", "refit": False, "words": False}
            tercet.train(self.folder / "labelled.csv", out=self.folder / "teacher", **keys)
        teacher = tercet.load(self.folder / "teacher", precision="bf16")
        members = teacher.predictor.members
        members["encoder"] = Remembered(members["encoder"], self.folder / "readings.pickle")
        return teacher

    @cached_property
    def taught(self):
        """The peers' texts and labels: the true ones where the student has them, and otherwise the teacher's."""
        rows = self.labelled.query("text.str.strip() != ''")
        rows = rows[self.teacher.run.has_learnt(self.teacher.task().input_spec.parse(rows.text).fingerprints)]
        labels = [label.split("|") for label in rows.label] + self.answers(self.teacher, self.unlabelled.text)
        return [*rows.text, *self.unlabelled.text], labels

    def answers(self, model, texts):
        return [list(map(str, answer if self.several else [answer])) for answer in model.predict(list(texts))]

    def score(self, answers, truths=None):
        """By the teacher's own metric."""
        truths = truths or [label.split("|") for label in self.test.label]
        encode = MultiLabelBinarizer().fit([*truths, *answers]).transform
        average = "macro" if self.teacher.task().metric == "macro_f1" else "micro"  # of one class a row, the accuracy
        return float(f1_score(encode(truths), encode(answers), average=average, zero_division=0))

    def exported(self, run, to, **keys):
        folder = self.folder / f"{run}-{to}"
        if not folder.exists():
            tercet.export(self.folder / run, to, folder, **keys)
        return folder


def tercet_scores(own, seed):
    teacher = own.teacher
    theirs = own.answers(teacher, own.test.text)
    found = {"metric": teacher.task().metric, "teacher": own.score(theirs)}
    student, _ = tercet.distill(
        teacher, [own.unlabelled], static=True, seed=seed, out=own.folder / "static", overwrite=True
    )
    found["static"] = own.score(own.answers(student, own.test.text))
    cascade, _ = tercet.distill(
        teacher, [own.unlabelled], cascade=True, seed=seed, out=own.folder / "cascade", overwrite=True
    )
    encoder = teacher.predictor.members["encoder"]
    cascade.predictor.members["encoder"] = encoder

    def passed_on(texts):
        encoder.asked = 0
        return own.answers(cascade, texts), encoder.asked / len(texts)

    answers, found["passed_on"] = passed_on(own.test.text)
    found["cascade"] = own.score(answers)
    found["agreement"] = float(np.mean([mine == other for mine, other in zip(answers, theirs, strict=True)]))
    if own.out_of_scope:
        found["out_of_scope_passed_on"] = passed_on(own.out_of_scope)[1]
    return found


def for_fasttext(texts):
    """Lower case, with punctuation set apart, as its tutorial advises."""
    return [" ".join(re.findall(r"\w+|[^\w\s]", text.lower())) for text in texts]


def fasttext_answers(model, texts, threshold):
    labels, _ = model.predict(texts, k=-1, threshold=threshold) if threshold else model.predict(texts)
    return labels


def fasttext_scores(own, seed):
    import fasttext

    texts, labels = own.taught
    texts = for_fasttext(texts)
    names = own.teacher.labels()
    numbers = {str(name): f"__label__{place}" for place, name in enumerate(names)}

    def fit(rows, epochs, rate):
        lines = (f"{' '.join(numbers[label] for label in labels[row])} {texts[row]}\n" for row in rows)
        (own.folder / "fasttext.txt").write_text("".join(lines))
        keys = {"wordNgrams": 2, "bucket": 200_000, "loss": "ova" if own.several else "softmax"}
        keys |= {"epoch": epochs, "lr": rate, "thread": 1, "seed": seed, "verbose": 0}
        return fasttext.train_supervised(str(own.folder / "fasttext.txt"), **keys)

    def answers(model, texts, threshold):
        found = fasttext_answers(model, texts, threshold)
        return [[str(names[int(label.removeprefix("__label__"))]) for label in row] for row in found]

    order = np.random.default_rng(seed).permutation(len(texts))
    chosen = own.folder / "fasttext.json"
    if not chosen.exists():
        held, rest = np.split(order, [len(order) // 10])
        tried = {}
        for settings in FASTTEXT_SETTINGS:
            model = fit(rest, *settings)
            for threshold in THRESHOLDS if own.several else [0]:
                given = answers(model, [texts[row] for row in held], threshold)
                tried[*settings, threshold] = own.score(given, [labels[row] for row in held])
        chosen.write_text(json.dumps(max(tried, key=tried.get)))
    *settings, threshold = json.loads(chosen.read_text())
    model = fit(order, *settings)
    model.save_model(str(own.folder / "fasttext.bin"))
    return {"fasttext": own.score(answers(model, for_fasttext(own.test.text), threshold)), "settings": settings}


def model2vec_scores(own, seed):
    """Its vectors are distilled from MiniLM, and then trained with its classifier, all at their defaults."""
    import torch
    from model2vec import StaticModel
    from model2vec.distill import distill_from_model
    from model2vec.train import StaticModelForClassification
    from transformers import AutoModel, AutoTokenizer

    vectors = own.folder.parent / "model2vec"
    if not vectors.exists():
        parts = AutoModel.from_pretrained(ENCODER), AutoTokenizer.from_pretrained(ENCODER)
        distill_from_model(*parts, device="cpu").save_pretrained(vectors)
    texts, labels = own.taught
    held, rest = np.split(np.random.default_rng(seed).permutation(len(texts)), [len(texts) // 10])
    # It refuses to validate on a label that it does not learn.
    learnt = {label for row in rest for label in labels[row]}
    known = np.array([learnt.issuperset(labels[row]) for row in held])
    held, rest = held[known], np.append(rest, held[~known])

    def part(rows):
        return [texts[row] for row in rows], [labels[row] if own.several else labels[row][0] for row in rows]

    torch.manual_seed(seed)
    model = StaticModelForClassification.from_static_model(model=StaticModel.from_pretrained(vectors))
    held_texts, held_labels = part(held)
    with mock.patch("torch.optim.Adam", partial(torch.optim.Adam, fused=True)):  # the same steps, sooner
        model.fit(*part(rest), X_val=held_texts, y_val=held_labels, device="cpu", random_seed=seed)

    def answers(texts, threshold):
        found = model.predict(texts, threshold=threshold)
        return [list(map(str, row if own.several else [row])) for row in found]

    truths = [labels[row] for row in held]
    best = max(THRESHOLDS if own.several else [0.5], key=lambda cut: own.score(answers(held_texts, cut), truths))
    pipeline = model.to_pipeline()
    speed = speeds_of({"": lambda: pipeline.predict(list(own.test.text))}, len(own.test), rounds=1)[""]
    return {"model2vec": own.score(answers(list(own.test.text), best)), "rows_per_second": speed}


SCORERS = {"tercet": tercet_scores, "fasttext": fasttext_scores, "model2vec": model2vec_scores}


def scores(sets, settings):
    for seed in settings.seeds:
        for own in sets:
            for who in settings.who:
                began = time.process_time()
                with redirect_stdout(sys.stderr):
                    found = SCORERS[who](own, seed)
                say(set=own.name, seed=seed, **found, seconds=round(time.process_time() - began))


def speeds_of(contenders, rows, rounds=ROUNDS):
    """They take turns, and each one's figure is the median of the rounds."""
    seconds = {name: [] for name in contenders}
    for _ in range(rounds):
        for name, predict in contenders.items():
            began = time.process_time()
            predict()
            seconds[name].append(time.process_time() - began)
    return {name: round(rows / median(own)) for name, own in seconds.items()}


def static_speeds(own, texts):
    """From texts to labels. fastText's texts are cleaned beforehand, in time that is not counted."""
    import fasttext

    student = tercet.load(own.folder / "static")
    threshold = json.loads((own.folder / "fasttext.json").read_text())[-1]
    peer = partial(fasttext_answers, fasttext.load_model(str(own.folder / "fasttext.bin")), threshold=threshold)
    cleaned = for_fasttext(texts)
    column = pa.array(texts)
    paths = own.folder / "texts.parquet", own.folder / "cleaned.parquet"
    for path, written in zip(paths, (texts, cleaned), strict=True):
        pq.write_table(pa.table({"text": written}), path)
    student.predict(texts[:1000])
    unused = [tercet.load(own.folder / "static") for _ in range(ROUNDS)]
    contenders = {
        "static, first sight": lambda: unused.pop().predict(column),
        "fasttext, list": lambda: peer(cleaned),
        "static, arrow": lambda: student.predict(column),
        "static, list": lambda: student.predict(texts),
        "static, parquet": lambda: student.predict(pq.read_table(paths[0])["text"]),
        "fasttext, parquet": lambda: peer(pq.read_table(paths[1])["text"].to_pylist()),
    }
    return speeds_of(contenders, len(texts))


def questions(data):
    rows = pd.read_csv(data / "quora-train.csv", sep="\t", keep_default_na=False)
    return list(dict.fromkeys([*rows.sentence1, *rows.sentence2]))


def speeds(sets, settings):
    for own in sets:
        texts = [*own.unlabelled.text, *own.test.text]
        teacher = tercet.load(own.folder / "teacher")
        some = texts[: ENCODER_ROWS // 5]
        teacher.predict(some[:10])
        found = speeds_of({"teacher": partial(teacher.predict, some)}, len(some))
        say(set=own.name, rows=len(texts), **found, **static_speeds(own, texts))
        if own.name == "banking77":  # far more words than any of the sets has
            texts = questions(settings.data)
            say(set="distinct questions", rows=len(texts), **static_speeds(own, texts))


def openvino_teacher(own):
    """Static int8, calibrated on 300 rows as optimum-intel does. Gives a function of texts and a batch size."""
    import openvino as ov
    import transformers

    folder = own.exported("teacher", "sentence-transformers")
    tokenizer = transformers.AutoTokenizer.from_pretrained(folder)
    saved = own.folder / "static-int8.xml"
    names = ["input_ids", "attention_mask"]
    if not saved.exists():
        import nncf
        import torch
        from sentence_transformers import SentenceTransformer

        class Whole(torch.nn.Module):
            def __init__(self):
                super().__init__()
                self.model = SentenceTransformer(str(folder), device="cpu").eval()

            def forward(self, *inputs):
                return self.model(dict(zip(names, inputs, strict=True)))["sentence_embedding"]

        def padded(texts):
            return [np.array(tokenizer(texts, padding=True)[name]) for name in names]

        texts = list(own.labelled.text[:300])
        graph = ov.convert_model(Whole(), example_input=tuple(map(torch.from_numpy, padded(texts[:2]))))
        samples = nncf.Dataset([padded([text]) for text in texts])
        ov.save_model(nncf.quantize(graph, samples, model_type=nncf.ModelType.TRANSFORMER), saved)
    compiled = ov.compile_model(saved, "CPU", {"INFERENCE_NUM_THREADS": 1})
    tokenizer.backend_tokenizer.no_padding()
    labels = own.teacher.labels()

    def predict(texts, size):
        encoded = [row.ids for row in tokenizer.backend_tokenizer.encode_batch_fast(texts)]
        order = np.argsort([len(row) for row in encoded])
        best = np.empty(len(texts), int)
        for part in np.split(order, range(size, len(texts), size)):
            batch = np.zeros((2, len(part), len(encoded[part[-1]])), np.int64)
            for place, row in enumerate(part):
                batch[0, place, : len(encoded[row])] = encoded[row]
                batch[1, place, : len(encoded[row])] = 1
            best[part] = compiled(list(batch))[0].argmax(axis=1)
        return [[labels[place]] for place in best]

    return predict


def cascades(sets, settings):
    for own in sets:
        with redirect_stdout(sys.stderr):
            peer = openvino_teacher(own)
            int8 = tercet.load(own.exported("cascade", "onnx", int8=True))
        texts = list(own.test.text.sample(ENCODER_ROWS, random_state=0))
        models = {"cascade": tercet.load(own.folder / "cascade"), "cascade, int8 export": int8}
        models["cascade, bf16"] = tercet.load(own.folder / "cascade", precision="bf16")
        contenders = {name: partial(model.predict, texts) for name, model in models.items()}
        contenders |= {f"openvino, {size}": partial(peer, texts, size) for size in (8, 32)}
        found = {"int8 export": own.score(own.answers(int8, own.test.text))}
        found["openvino"] = own.score(peer(list(own.test.text), 32))
        say(set=own.name, scores=found, rows_per_second=speeds_of(contenders, len(texts)))


def stream(sets, settings):
    """`tercet predict` as a whole process. Every 20 rows end in a new number, so the words never stop being new."""
    texts = pa.array(questions(settings.data))
    for rows in settings.rows:
        source = settings.work / f"stream.{settings.format}"
        out = settings.work / f"answers.{settings.format}"
        writer = pq.ParquetWriter if settings.format == "parquet" else csv.CSVWriter
        with writer(source, pa.schema({"text": pa.string()})) as written:
            for start in range(0, rows, len(texts)):
                numbers = pa.array(np.arange(start, min(start + len(texts), rows)) // 20).cast(pa.string())
                numbered = pc.binary_join_element_wise(texts[: len(numbers)], numbers, " ")
                written.write_table(pa.table({"text": numbered}))
        command = [sys.executable, "-m", "tercet", "predict", sets[0].folder / "static", source, "--out", out]
        # A child's peak counts that of its parent, so a small process stands between.
        printed = subprocess.run([sys.executable, "-c", MEASURED, *command], check=True, stdout=subprocess.PIPE).stdout
        seconds, kilobytes = json.loads(printed)
        say(rows=rows, format=settings.format, seconds=round(seconds, 1), peak_mb=kilobytes // 1024)
        source.unlink()
        out.unlink()


def main():
    commands = {command.__name__: command for command in (scores, speeds, cascades, stream)}
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("command", choices=commands)
    parser.add_argument("data", type=Path)
    parser.add_argument("work", type=Path, help="teachers and their readings are kept here, and used again")
    parser.add_argument("--sets", nargs="+", choices=SETS, default=list(SETS))
    parser.add_argument("--seeds", nargs="+", type=int, default=[0])
    parser.add_argument("--who", nargs="+", choices=SCORERS, default=list(SCORERS))
    parser.add_argument("--rows", nargs="+", type=int, default=[1_000_000])
    parser.add_argument("--format", choices=["parquet", "csv"], default="parquet")
    settings = parser.parse_args()
    os.environ.setdefault("CI", "true")  # which turns off OpenVINO's telemetry
    commands[settings.command]([Set(name, settings.data, settings.work) for name in settings.sets], settings)


if __name__ == "__main__":
    main()
