"""One contender of the training benchmark, in a process of its own. `training.py` starts it.

It trains one epoch each time it reads a line, and answers with the seconds that the epoch's steps took. So the
contenders take turns, and noise on the machine falls on all of them alike.
"""

import csv
import json
import resource
import sys
import time
from pathlib import Path


def answer(**values):
    print("@" + json.dumps(values), flush=True)


def end_turn(seconds):
    answer(seconds=seconds)
    sys.stdin.readline()


def read(task):
    with Path(task["file"]).open(newline="", encoding="utf-8") as file:
        rows = list(csv.DictReader(file))
    labels = [float(row["label"]) if task["outputs"] == 1 else int(row["label"]) for row in rows]
    return [[row[column] for row in rows] for column in task["text"]], labels


def tercet(job):
    from tercet.data.load import load_tasks
    from tercet.plan.resolve import resolve
    from tercet.recipe.recipe import Recipe
    from tercet.runs.callbacks import Callback
    from tercet.training.fit import fit

    class Turns(Callback):
        before = 0.0

        def epoch(self, history, epoch):
            end_turn(history.seconds - self.before)
            self.before = history.seconds

    task_types = {task["name"]: "regression" if task["outputs"] == 1 else "classification" for task in job["tasks"]}
    tasks = {
        task["name"]: {"train": task["file"], "dev": task["file"], "text": task["text"]}
        | {"label": f"label:{task_types[task['name']]}"}
        for task in job["tasks"]
    }
    methods = {"smart": {"smart": "noise"}, "bi-encoder": {"pair": "cosine"}, "three": {"schedule": "cycle"}}
    keys = {"model": job["model"], "epochs": job["epochs"], "batch_size": job["batch"], "max_length": job["length"]}
    keys |= {"pair": "cross", "frozen_layers": 0}  # the peers' work, whatever the defaults would choose
    recipe = Recipe(tasks=tasks, max_dev_rows=4, **keys | methods.get(job["method"], {}) | job["options"])
    fit(resolve(recipe, load_tasks(recipe)), Turns()).save(Path(job["out"]))


def arguments(job, task_type):
    """Trainer's defaults, but for what the job sets. Grouped rows come in the order that length grouping gave them."""
    import torch

    options = job["options"]
    return task_type(
        output_dir=job["out"],
        per_device_train_batch_size=job["batch"],
        num_train_epochs=job["epochs"],
        save_strategy="no",
        report_to=[],
        disable_tqdm=True,
        use_cpu=not torch.cuda.is_available(),
        remove_unused_columns=job["method"] != "three",
        bf16=options.get("bf16", False),
        torch_compile=options.get("compile", False),
        **({"optim": "adamw_torch_fused"} if options else {}),
        **({"train_sampling_strategy": "sequential"} if options.get("grouped") else {}),
    )


def turns():
    import torch
    from transformers import TrainerCallback

    class Turns(TrainerCallback):
        def on_epoch_begin(self, *args, **kwargs):
            self.began = time.perf_counter()

        def on_epoch_end(self, *args, **kwargs):
            if torch.cuda.is_available():
                torch.cuda.synchronize()
            end_turn(time.perf_counter() - self.began)

    return Turns()


def trainer(job):
    import torch
    import transformers as hf

    class Smart(hf.Trainer):
        """The same two passes as Tercet's `noise` SMART, on a score."""

        def compute_loss(self, model, inputs, return_outputs=False, num_items_in_batch=None):
            clean = model(**inputs)
            noise.on = True
            moved = model(**inputs)
            noise.on = False
            return clean.loss + (moved.logits - clean.logits).square().mean()

    class Noise(torch.nn.Module):
        on = False

        def forward(self, module, inputs, embedded):
            if not self.on:
                return embedded
            start = torch.randn_like(embedded) * 1e-5
            return embedded + start / (start.abs().amax(-1, keepdim=True) + 1e-6)

    class Several(torch.nn.Module):
        """A classifier for each task on one encoder. A step sums their losses."""

        def __init__(self, models):
            super().__init__()
            self.models = torch.nn.ModuleList(models)
            for other in models[1:]:
                setattr(other, other.base_model_prefix, models[0].base_model)

        def forward(self, batches):
            return {"loss": sum(model(**batch).loss for model, batch in zip(self.models, batches, strict=True))}

    tokenizer = hf.AutoTokenizer.from_pretrained(job["model"])
    pad, models, tables = hf.DataCollatorWithPadding(tokenizer), [], []
    for task in job["tasks"]:
        texts, labels = read(task)
        encoded = dict(tokenizer(*texts, truncation=True, max_length=job["length"])) | {"labels": labels}
        tables.append([dict(zip(encoded, row, strict=True)) for row in zip(*encoded.values(), strict=True)])
        attention = {"attn_implementation": "eager"} if job["options"].get("eager") else {}
        load = hf.AutoModelForSequenceClassification.from_pretrained
        models.append(load(job["model"], num_labels=task["outputs"], **attention))

    model, rows, collate = models[0], tables[0], pad
    if len(models) > 1:
        model, rows = Several(models), list(zip(*tables, strict=True))

        def collate(steps):
            return {"batches": [dict(pad(list(batch))) for batch in zip(*steps, strict=True)]}

    if job["method"] == "smart":
        noise = Noise()
        model.base_model.embeddings.register_forward_hook(noise.forward)
    task_type = Smart if job["method"] == "smart" else hf.Trainer
    task_type(model, arguments(job, hf.TrainingArguments), collate, rows, callbacks=[turns()]).train()
    models[0].save_pretrained(job["out"])


def expert(job):
    """A plain loop as an expert would write it for a GPU: bf16, fused AdamW, and one shape, compiled and replayed.

    Every row is padded or cut to the mean length and waits on the device, which flatters it.
    """
    import torch
    import transformers as hf

    (task,), device = job["tasks"], "cuda" if torch.cuda.is_available() else "cpu"
    (texts, labels), tokenizer = read(task), hf.AutoTokenizer.from_pretrained(job["model"])
    rows = tokenizer(*texts, truncation=True, padding="max_length", max_length=job["mean_length"], return_tensors="pt")
    columns = {name: x.to(device).split(job["batch"]) for name, x in {**rows, "labels": torch.tensor(labels)}.items()}
    model = hf.AutoModelForSequenceClassification.from_pretrained(job["model"], num_labels=task["outputs"]).to(device)
    optimiser = torch.optim.AdamW(model.train().parameters(), 3e-5, fused=True)
    compiled = torch.compile(model, mode="reduce-overhead")
    for _ in range(job["epochs"]):
        began = time.perf_counter()
        for batch in zip(*columns.values(), strict=True):
            with torch.autocast(device, torch.bfloat16):
                loss = compiled(**dict(zip(columns, batch, strict=True))).loss
            loss.backward()
            torch.nn.utils.clip_grad_norm_(model.parameters(), 1.0)
            optimiser.step()
            optimiser.zero_grad()
        loss.item()  # waits for the device
        end_turn(time.perf_counter() - began)


def sentence_transformers(job):
    import sentence_transformers as st
    from datasets import Dataset
    from sentence_transformers.sentence_transformer.losses import CosineSimilarityLoss

    model = st.SentenceTransformer(job["model"])
    model.max_seq_length = job["length"]
    (first, second), labels = read(job["tasks"][0])
    rows = Dataset.from_dict({"first": first, "second": second, "score": [label / 5 for label in labels]})
    settings = arguments(job, st.SentenceTransformerTrainingArguments)
    loss = CosineSimilarityLoss(model)
    st.SentenceTransformerTrainer(model, settings, rows, loss=loss, callbacks=[turns()]).train()
    model.save(job["out"], create_model_card=False)


if __name__ == "__main__":
    job = json.loads(sys.argv[1])
    tools = {"tercet": tercet, "trainer": trainer, "expert": expert, "sentence-transformers": sentence_transformers}
    tools[job["tool"]](job)
    import torch

    resident = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * (1 if sys.platform == "darwin" else 1024)
    answer(memory=torch.cuda.max_memory_reserved() if torch.cuda.is_available() else resident)
