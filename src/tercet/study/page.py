"""The page of a study: differences, their cost in time, and loss curves."""

from typing import Any

import numpy as np

from tercet.reports.charts import Axis, Plot, Series, thinned
from tercet.reports.render import render
from tercet.runs.sharing import shareable_settings
from tercet.study.results import StudyResult, VariantResult


def study_page(study: StudyResult, shared: bool = False) -> str:
    """A page that is to be `shared` leaves out the messages and settings that may name files."""
    variants = list(study.variants.values())
    names = dict.fromkeys(name for variant in variants for name in variant.outcomes())
    # The mean over tasks is the headline, so it comes first.
    ordered = sorted(names, key=lambda name: any(name in variant.tasks for variant in variants))
    sections = [_section(name, variants) for name in ordered]
    recipes = {name: shareable_settings(v.recipe) if shared else v.recipe for name, v in study.variants.items()}
    title = "A study" if shared else study.name
    return render("study.html", title=title, study=study, sections=sections, recipes=recipes, shared=shared)


def _section(name: str, variants: list[VariantResult]) -> dict[str, Any]:
    """A variant keeps its number and colour in every chart."""
    rows = []
    for number, variant in enumerate(variants):
        if outcome := variant.outcomes().get(name):
            rows.append((number, variant, outcome))
    outcomes = [outcome for _, _, outcome in rows]
    metric = outcomes[0].metric
    ends = [end for outcome in outcomes for end in outcome.interval or [outcome.difference or 0.0]]
    minutes = max(variant.seconds or 0 for _, variant, _ in rows) > 300
    points = []
    curves = []
    for number, variant, outcome in rows:
        label = f"{number + 1}. {variant.name}"
        time = (variant.seconds or 0) / (60 if minutes else 1)
        if outcome.metric == metric:
            spread = [(min(outcome.scores), max(outcome.scores))]
            points.append(Series(label, [time], [outcome.mean], "marked", number, spread, str(number + 1)))
        if name in variant.tasks:
            # Seeds log at the same steps, so the means of stretches are means over the seeds too.
            logged = sorted(point for run in variant.runs for point in run.losses(name))
            if logged:
                curves.append(Series(label, *thinned(logged, 40), "line", number))
    cost = Plot.of("minutes a run" if minutes else "seconds a run", metric, points)
    cost.x = Axis.over(cost.x.title, np.array([0, *(1.05 * point.x[0] for point in points)]))
    return {
        "name": name,
        "metric": metric,
        "rows": rows,
        "axis": Axis.over("difference", np.array([0.0, *ends])),
        "cost": cost,
        "losses": Plot.of("step", "loss", curves, whole=True) if curves else None,
    }
