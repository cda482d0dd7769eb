"""An ONNX export with no code of Tercet's: load("runs/tickets-onnx", "topic")([["Where is my parcel?"]])"""

import json
import re
from pathlib import Path

import numpy as np
import onnxruntime
from tokenizers import Tokenizer


def load(folder, name):
    task = json.loads(Path(folder, "tasks.json").read_text("utf-8"))[name]
    tokenizer = Tokenizer.from_file(str(Path(folder, "tokenizer.json")))
    limit, ends = task["max_length"], task.get("truncate") == "ends"
    if not ends:
        tokenizer.enable_truncation(limit, direction="left" if task.get("truncate") == "end" else "right")
    graphs = [(onnxruntime.InferenceSession(Path(folder, graph["file"])), graph) for graph in task["graphs"]]

    def clean(text):
        for pattern, replacement in task["cleanup"]:
            text = re.sub(pattern, replacement, text)
        return text

    def predict(rows):
        """Each row is [text] or [first, second]. Gives scores, or the answers with their probabilities."""
        inputs = [prompt + clean(text) for row in rows for prompt, text in zip(task["prompts"], row, strict=False)]
        if task["cross"] and task["texts"] == 2:
            inputs = list(zip(inputs[::2], inputs[1::2], strict=True))
        encoded = tokenizer.encode_batch(inputs)
        ids = [e.ids[: limit // 2] + e.ids[limit // 2 - limit :] if len(e) > limit else e.ids for e in encoded]
        feed = {
            "ids": np.concatenate(ids),
            "types": np.concatenate([e.type_ids[:limit] for e in encoded]) * task["token_types"],
            "positions": np.concatenate([np.arange(len(row)) for row in ids]),
            "offsets": np.cumsum([0, *map(len, ids)]),
        }
        outputs = np.mean([s.run([g["outputs"]], feed | {"task": np.array(g["task"])})[0] for s, g in graphs], axis=0)

        kind = task["kind"]
        if kind["name"] == "regression":
            return outputs[:, 0]
        logits, labels = outputs / kind["temperature"], np.array(kind["labels"])
        if kind["name"] == "multilabel":
            chances = np.exp(-np.logaddexp(0, -logits))
            return [labels[row >= kind["thresholds"]].tolist() for row in chances], chances
        chances = np.exp(logits - np.logaddexp.reduce(logits, axis=1, keepdims=True))
        return labels[chances.argmax(axis=1)].tolist(), chances

    return predict
