"""Filling the templates. Everything that goes into them is escaped, and no user's text goes into the script."""

import base64
import functools
import hashlib
import json
import math
import re
from dataclasses import replace
from importlib.resources import files
from pathlib import Path
from typing import Any

from jinja2 import Environment, PackageLoader
from markupsafe import Markup, escape

from tercet.metrics.drift import TOO_FEW
from tercet.metrics.scores import lower_is_better
from tercet.progress import clock
from tercet.reports.drift import Drift
from tercet.reports.findings import Findings
from tercet.reports.sections import task_section
from tercet.runs.manifest import Manifest
from tercet.runs.sharing import shareable
from tercet.wording import counted

METRIC_NAMES = {
    "accuracy": "accuracy",
    "macro_f1": "macro F1",
    "micro_f1": "micro F1",
    "average_precision": "average precision",
    "mrr@10": "MRR@10",
    "ndcg@10": "nDCG@10",
    "exact_match": "exact match",
    "pearson": "Pearson",
    "spearman": "Spearman",
    "mcc": "MCC",
    "auc": "AUC",
    "mae": "MAE",
    "rmse": "RMSE",
}


def run_page(name: str, manifest: Manifest, findings: list[Findings], drifts: list[Drift], shared: bool) -> str:
    """A run's report as HTML. A page that is to be `shared` is drawn from the shareable part of the manifest."""
    if shared:
        name = ", ".join(manifest.tasks)
        manifest = shareable(manifest)
        findings = [replace(f, task=manifest.tasks[f.task.name], table=f.table and "another table") for f in findings]
        drifts = [replace(drift, task=manifest.tasks[drift.task.name], table="another table") for drift in drifts]
    stages = [(place, stage) for place, member in enumerate(manifest.members, 1) for stage in member.history]
    sources = [source for task in manifest.tasks.values() for source in task.sources]
    return render(
        "run.html",
        title=name,
        shared=shared,
        manifest=manifest,
        sections=[task_section(manifest, found) for found in findings],
        drifts=drifts,
        has_texts=any(found.has_texts for found in findings) or any(drift.has_texts for drift in drifts),
        stages=stages,
        conflicts=[conflict for _, stage in stages for conflict in stage.conflicts if conflict[3]],
        sources=list({(source.role, source.sha256): source for source in sources}.values()),
    )


def render(template: str, **context: Any) -> str:
    """Fill a template. The page holds its own style sheet and script, so it needs no other file."""
    templates = files(__package__) / "templates"
    style = (templates / "page.css").read_text("utf-8")
    script = (templates / "page.js").read_text("utf-8")
    digest = base64.b64encode(hashlib.sha256(script.encode()).digest()).decode()
    return _environment().get_template(template).render(style=style, script=script, script_digest=digest, **context)


@functools.cache
def _environment() -> Environment:
    """The one environment of the process. It keeps each template that it has compiled."""
    environment = Environment(loader=PackageLoader(__package__), autoescape=True, trim_blocks=True, lstrip_blocks=True)
    environment.filters |= {
        "n": "{:,.0f}".format,
        "counted": counted,
        "score": figure,
        "signed": lambda value: ("−" if value < 0 else "+") + figure(abs(value)),
        "percent": "{:.1%}".format,
        "at_least": lambda bound: f"≥ {math.floor(bound * 1000) / 1000:.1%}",
        "prose": prose,
        "clock": clock,
        "breakable": lambda label: Markup("_<wbr>").join(label.split("_")),  # join escapes the parts
        "metric": lambda name: METRIC_NAMES.get(name, name),
        "filename": lambda path: Path(path).name,
        "setting": lambda value: json.dumps(value, ensure_ascii=False),
    }
    environment.tests["an_error"] = lower_is_better
    environment.tests["too_few"] = lambda verdict: verdict == TOO_FEW
    return environment


def prose(message: str) -> Markup:
    """A message of the terminal as HTML, with the commands and keys that it has in backticks as code."""
    return Markup(re.sub(r"`([\w .=-]+)`", r"<code>\1</code>", str(escape(message))))


def figure(value: float) -> str:
    """Three decimals, unless the user's unit makes that too many or too few."""
    if abs(value) >= 1000:
        return f"{value:,.0f}"
    if 0 < abs(value) < 5e-4:
        return f"{value:.2g}"
    return f"{value:.3f}"
