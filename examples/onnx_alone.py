"""An ONNX export with no code of Tercet's: load("runs/tickets-onnx", "topic")([["Where is my parcel?"]])"""

import json
import re
from itertools import pairwise
from pathlib import Path

import numpy as np
import onnxruntime
from safetensors.numpy import load_file
from tokenizers import Tokenizer


def load(folder, name):
    tasks = json.loads(Path(folder, "tasks.json").read_text("utf-8"))
    task = tasks[name]
    if task.get("blend"):
        raise ValueError(f"{name!r} has a shallow member, which only tercet.load runs. Train with --set words=false.")
    if task.get("tree"):
        raise ValueError(
            f"{name!r} is a level of a tree, which only tercet.load keeps to. Train with --set tree=false."
        )
    kind = task["kind"]
    rule = task.get("rule") or {"classes": {}, "threshold": None}
    tokenizer = Tokenizer.from_file(str(Path(folder, "tokenizer.json")))
    uncut = Tokenizer.from_str(tokenizer.to_str())
    limit = task["max_length"]
    whole = task.get("truncate") == "none"
    if task.get("truncate") not in ("ends", "none"):
        tokenizer.enable_truncation(limit, direction="left" if task.get("truncate") == "end" else "right")
    graphs = [(onnxruntime.InferenceSession(Path(folder, graph["file"])), graph) for graph in task["graphs"]]
    student = task.get("student")  # of a cascade, which reads every row first
    first = [(onnxruntime.InferenceSession(Path(folder, student["file"])), student)] if student else graphs

    def clean(text):
        for pattern, replacement in task["cleanup"]:
            text = re.sub(pattern, replacement, text)
        return text

    def windows(ids):
        """Overlapping windows of equal length, each with the special tokens and the prompt around it."""
        after = tokenizer.encode(".").special_tokens_mask[::-1].index(0)
        before = min(len(tokenizer.encode(task["prompts"][0].rstrip())) - after, limit // 2)
        body = ids[before : len(ids) - after]
        overlap = (limit - before - after) // 8
        count = max(1, -(-(len(body) - overlap) // (limit - before - after - overlap)))
        cuts = [(len(body) - overlap) * place // count for place in range(count + 1)]
        return [ids[:before] + body[start : end + overlap] + ids[len(ids) - after :] for start, end in pairwise(cuts)]

    def within_shares(text):
        """A text whose fields are joined by line breaks. If it is too long, each is cut to a fair share."""
        prompt = task["prompts"][0]
        fields = text.split("\n", task.get("fields", 1) - 1)
        if whole or len(fields) == 1 or len(uncut.encode(prompt + clean(text))) <= limit:
            return text
        spans = [uncut.encode(field, add_special_tokens=False).offsets for field in fields]
        room = max(0, limit - len(uncut.encode(prompt)) - (len(fields) - 1))
        for done, place in enumerate(sorted(range(len(fields)), key=lambda place: len(spans[place]))):
            share = min(len(spans[place]), room // (len(fields) - done))
            room -= share
            if share < len(spans[place]):
                first = {"start": share, "end": 0, "ends": share // 2}[task["truncate"]]
                start = fields[place][: spans[place][first - 1][1]] if first else ""
                end = fields[place][spans[place][first - share][0] :] if first < share else ""
                fields[place] = f"{start} {end}".strip()
        return "\n".join(fields)

    def feed_of(rows, for_student):
        rows = [[within_shares(first), *others] for first, *others in rows]
        inputs = [prompt + clean(text) for row in rows for prompt, text in zip(task["prompts"], row, strict=False)]
        if task["cross"] and task["texts"] == 2:
            inputs = list(zip(inputs[::2], inputs[1::2], strict=True))
        encoded = tokenizer.encode_batch(inputs)
        ids = [e.ids[: limit // 2] + e.ids[limit // 2 - limit :] if len(e) > limit else e.ids for e in encoded]
        types = np.concatenate([e.type_ids[:limit] for e in encoded]) * task["token_types"]
        later_rows = None  # where the windows of each row but the first start
        if whole:
            by_row = [[e.ids] if for_student else windows(e.ids) for e in encoded]
            later_rows = np.cumsum([len(own) for own in by_row])[:-1]
            ids = [window for own in by_row for window in own]
            types = np.zeros(sum(map(len, ids)), np.int64)
        arrays = {
            "ids": np.concatenate(ids),
            "types": types,
            "positions": np.concatenate([np.arange(len(row)) for row in ids]),
            "offsets": np.cumsum([0, *map(len, ids)]),
        }
        return arrays, later_rows

    def run(graphs, wanted, feed):
        arrays, later_rows = feed
        found = np.mean([s.run([g[wanted]], arrays | {"task": np.array(g["task"])})[0] for s, g in graphs], axis=0)
        if later_rows is None:
            return found
        if wanted == "vectors" or kind["name"] == "regression":
            return np.stack([own.mean(axis=0) for own in np.split(found, later_rows)])
        return np.stack([np.logaddexp.reduce(own) - np.log(len(own)) for own in np.split(found, later_rows)])

    def novelty(feed, rows):
        saved = load_file(Path(folder, "novelty.safetensors"))
        place = list(tasks).index(name)
        vectors = run(first[:1], "vectors", feed)
        points = vectors / np.linalg.norm(vectors, axis=1, keepdims=True)
        nearest = (points @ saved[f"{place}.prototypes"].T).max(axis=1)
        return (saved[f"{place}.ceiling"] - nearest).reshape(rows, -1).mean(axis=1)

    def passed_on(outputs, feed):
        """The rows on which a cascade's student is unsure, or whose words or vector are strange to it."""
        shifted = np.sort(outputs + student["shifts"])
        margins = np.abs(shifted).min(axis=1) if kind["name"] == "multilabel" else shifted[:, -1] - shifted[:, -2]
        vectors = run(first, "vectors", feed)
        unfamiliar = vectors[:, -1] / np.sqrt(vectors.shape[1] - 1)
        passed = (margins < student["least_margin"]) | (unfamiliar > student["most_unfamiliar"])
        if student["most_novelty"] is not None:
            passed |= novelty(feed, len(outputs)) > student["most_novelty"]
        return np.flatnonzero(passed)

    def predict(rows):
        """Each row is [text] or [first, second]. Gives scores, or the answers with their probabilities.

        Where the rule abstains, the answer is None.
        """
        feed = feed_of(rows, for_student=bool(student) or task.get("static"))
        outputs = run(first, "outputs", feed)
        if student and len(passed := passed_on(outputs, feed)):
            outputs[passed] = run(graphs, "outputs", feed_of([rows[place] for place in passed], for_student=False))

        if kind["name"] == "regression":
            return outputs[:, 0]
        decide = several_labels if kind["name"] == "multilabel" else one_class
        answers, chances, confidence = decide(outputs / kind["temperature"], kind, rule)
        if rule["threshold"] is None:
            return answers, chances
        confidence = confidence.astype(float).clip(1e-6, 1 - 1e-6)
        sureness = np.log(confidence / (1 - confidence))
        if rule["weight"]:
            sureness -= rule["weight"] * novelty(feed, len(rows))
        answered = sureness >= rule["threshold"]
        for label, threshold in rule["classes"].items():
            answered |= chances[:, kind["labels"].index(label)] >= threshold
        return [answer if given else None for answer, given in zip(answers, answered, strict=True)], chances

    return predict


def several_labels(logits, kind, rule):
    """The answers, their probabilities, and the confidence. `thresholds` already holds those of the rule."""
    chances = np.exp(-np.logaddexp(0, -logits))
    given = chances >= kind["thresholds"]
    for child, parent in kind.get("implied", []):  # such as `A > B` and `A`
        if kind["labels"][parent] in rule["classes"] and kind["labels"][child] not in rule["classes"]:
            given[:, child] &= given[:, parent]
    for child, parent in kind.get("implied", []):
        if kind["labels"][parent] not in rule["classes"]:
            given[:, parent] |= given[:, child]
    answers = [np.array(kind["labels"])[row].tolist() for row in given]
    return answers, chances, np.where(given, chances, 1 - chances).min(axis=1)


def one_class(logits, kind, rule):
    """The same. The first of the rule's classes that reaches its threshold wins, and otherwise the best of the rest."""
    labels = kind["labels"]
    chances = np.exp(logits - np.logaddexp.reduce(logits, axis=1, keepdims=True))
    merits = logits + kind.get("logit_offsets", 0)
    if len(rule["classes"]) < len(labels):
        merits[:, [labels.index(label) for label in rule["classes"]]] = -np.inf
    best = merits.argmax(axis=1)
    for label, threshold in reversed(rule["classes"].items()):
        best[chances[:, labels.index(label)] >= threshold] = labels.index(label)
    return [labels[place] for place in best], chances, chances[np.arange(len(best)), best]
