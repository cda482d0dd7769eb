"""Write docs/reference.md from the docstrings: `make reference`. A test checks that the page is up to date."""

from pathlib import Path

import griffe

ROOT = Path(__file__).parent.parent
PAGE = ROOT / "docs" / "reference.md"
LINE = 100  # a longer signature gets a line for each parameter

OPENING = """# Python reference

This page gives the signature of everything that you can call. [Python](python.md) shows how the parts fit together, and
[the glossary](glossary.md) defines words such as *run* and *rule*. `**keys` stands for
[a recipe's keys](recipes.md#keys), unless the entry says otherwise. `make reference` writes this page from the
docstrings.
"""

# Each heading's objects: where one is defined, what users call it, and the members that are meant for them.
CONTENTS = {
    "Training and loading": [
        ("workflows.train.train", "tercet.train", ""),
        ("inference.model.load", "tercet.load", ""),
    ],
    "The model": [
        (
            "inference.model.Model",
            "Model",
            "predict predict_proba labels novelty embed prompts index evaluate result save",
        ),
        ("matching.search_index.Index", "Index", "search updated"),
        (
            "inference.batch_predictor.BatchPredictor",
            "tercet.BatchPredictor",
            "__call__ answers columns schema",
        ),
    ],
    "The other commands": [
        (f"workflows.{name}.{name}", f"tercet.{name}", "")
        for name in ["example", "check", "suggest", "calibrate", "report", "match", "distill", "export", "compare"]
    ],
    "Results": [
        ("runs.result.Result", "Result", "metrics overall show to_json"),
        ("runs.result.TaskResult", "TaskResult", ""),
        ("workflows.calibrate.Calibration", "Calibration", ""),
        ("workflows.report.Report", "Report", ""),
        ("workflows.distill.Distilled", "Distilled", ""),
        ("workflows.export.Export", "Export", ""),
        ("study.display.Comparison", "Comparison", "show markdown to_json"),
        ("study.results.StudyResult", "StudyResult", ""),
    ],
    "Recipes, studies and errors": [
        ("recipe.recipe.Recipe", "tercet.Recipe", ""),
        ("study.spec.Study", "tercet.Study", ""),
        ("errors.TercetError", "tercet.TercetError", ""),
    ],
    "scikit-learn": [
        (
            "sklearn.TextClassifier",
            "tercet.sklearn.TextClassifier",
            "fit predict predict_proba novelty calibrate score",
        ),
        ("sklearn.TextRegressor", "tercet.sklearn.TextRegressor", "fit predict novelty"),
    ],
}


def signature(function, name):
    parameters = []
    for parameter in function.parameters:
        stars = {"variadic positional": "*", "variadic keyword": "**"}.get(parameter.kind.value, "")
        if parameter.kind.value == "keyword-only" and not any(text.startswith("*") for text in parameters):
            parameters.append("*")
        default = f" = {parameter.default}" if parameter.default is not None and not stars else ""
        if parameter.name != "self":
            parameters.append(f"{stars}{parameter.name}: {parameter.annotation}{default}")
    result = "" if function.name == "__init__" else f" -> {function.returns}"
    text = f"{name}({', '.join(parameters)}){result}"
    if len(text) > LINE:
        text = "\n".join([f"{name}(", *(f"    {parameter}," for parameter in parameters), f"){result}"])
    return f"```text\n{text}\n```"


def one_line(text):
    return " ".join(text.split())


def described(thing):
    """The docstring's paragraphs, with its parameters or attributes as a list."""
    if not thing.docstring:
        raise SystemExit(f"{thing.path} has no docstring.")
    for section in thing.docstring.parse("google", returns_multiple_items=False, returns_named_value=False):
        match section.kind.value:
            case "text":
                yield section.value
            case "parameters" | "attributes":
                yield "\n".join(f"- `{entry.name}`: {one_line(entry.description)}" for entry in section.value)
            case "returns":
                yield f"**Returns:** {one_line(section.value[0].description)}"
            case "raises":
                yield from (
                    f"**Raises** `{entry.annotation}`: {one_line(entry.description)}" for entry in section.value
                )
            case other:
                raise SystemExit(f"{thing.path} has a section that the page cannot show: {other}.")


def entry(thing, name, members):
    yield f"### `{name}`"
    if thing.is_function:
        yield signature(thing, name)
    elif name.startswith("tercet.") and "__init__" in thing.all_members:  # a class that users make themselves
        yield signature(thing["__init__"], name)
    yield from described(thing)
    for member in members.split():
        own = thing.all_members[member]
        yield f"#### `{thing.name}.{member}`"
        if own.is_function:
            yield signature(own, member)
        yield from described(own)


def page():
    package = griffe.load("tercet", search_paths=[ROOT / "src"], allow_inspection=False)
    parts = [OPENING.strip()]
    for heading, entries in CONTENTS.items():
        parts.append(f"## {heading}")
        for path, name, members in entries:
            parts.extend(entry(package[path], name, members))
    return "\n\n".join(parts) + "\n"


if __name__ == "__main__":
    PAGE.write_text(page(), "utf-8")
