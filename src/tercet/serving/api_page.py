"""`/docs`: the OpenAPI description as a plain page, which needs no script and no network."""

import json
import re
import shlex
from html import escape
from typing import Any

from tercet.serving.examples import CLASS, TASK

Schema = dict[str, Any]
STYLE = """
:root { color-scheme: light dark; font: 16px/1.5 system-ui, sans-serif; }
body { max-width: 56rem; margin: 2rem auto; padding: 0 1rem; overflow-wrap: anywhere; }
h2 { margin: 2.2rem 0 0; font-size: 1.25rem; }
h2 + p { margin-top: .2rem; }
table { width: 100%; border-collapse: collapse; }
th, td { padding: .3rem .8rem .3rem 0; border-top: 1px solid #8884; text-align: left; vertical-align: top; }
th, td:first-child, td:nth-child(3) { white-space: nowrap; }
td:nth-child(2) { font-size: .9rem; }
pre { padding: .6rem; background: #8882; white-space: pre-wrap; }
@media (max-width: 40rem) {
  .fields tr { display: flex; flex-wrap: wrap; align-items: baseline; padding: .4rem 0; border-top: 1px solid #8884; }
  .fields tr:first-child, .fields td:empty { display: none; }
  .fields td { padding: 0 .8rem 0 0; border: 0; }
  .fields td:first-child { font-weight: bold; }
  .fields td:nth-child(3) { font-size: .9rem; font-style: italic; }
  .fields td:nth-child(3):not(.required)::before { content: "default "; }
  .fields td:last-child { flex-basis: 100%; }
}
"""


def api_page(spec: Schema, url: str, examples: dict[str, dict[str, Any]]) -> str:
    """Write the page.

    Args:
        spec: The OpenAPI description.
        url: Where the examples call the server.
        examples: The body of an example for each path that the model can answer.

    Returns:
        The HTML.
    """
    parts = [
        '<!doctype html><html lang="en"><meta charset="utf-8">',
        f'<meta name="viewport" content="width=device-width, initial-scale=1"><title>Tercet API</title><style>{STYLE}',
        '</style><h1>Tercet API</h1><p><a href="./">Try a text</a>, or get <a href="openapi.json">openapi.json</a>.',
    ]
    schemas = spec["components"]["schemas"]
    for path, methods in spec["paths"].items():
        for method, route in methods.items():
            parts.append(f"<h2><code>{method.upper()} {escape(path)}</code></h2><p>{escape(route['summary'])}.")
            if body := route.get("requestBody"):
                shape = schemas[_name(body["content"]["application/json"]["schema"])]
                answer = route["responses"]["200"]["content"]["application/json"]["schema"]
                parts += [_fields(shape, schemas), f"<p>Gives <code>{escape(_type(answer, schemas))}</code>."]
                parts.append(_example(url + path, examples.get(path), keyed="security" in route))
    errors = {code: answer for code, answer in spec["paths"]["/predict"]["post"]["responses"].items() if code != "200"}
    rows = "".join(f"<tr><td>{code}<td>{escape(answer['description'])}" for code, answer in errors.items())
    shape = escape(_type(schemas["ErrorResponse"], schemas))
    return "\n".join([*parts, f"<h2>Errors</h2><p><code>{shape}</code><table>{rows}</table></html>"])


def _name(reference: Schema) -> str:
    return reference["$ref"].rpartition("/")[2]


def _type(schema: Schema, schemas: Schema) -> str:
    schema = schemas[_name(schema)] if "$ref" in schema else schema
    if "anyOf" in schema:
        return " | ".join(_type(one, schemas) for one in schema["anyOf"] if one.get("type") != "null")
    if "enum" in schema or "const" in schema:
        return " | ".join(map(json.dumps, schema.get("enum") or [schema["const"]]))
    if "properties" in schema:
        return "{" + ", ".join(f"{key}: {_type(value, schemas)}" for key, value in schema["properties"].items()) + "}"
    return f"[{_type(schema['items'], schemas)}]" if "items" in schema else schema["type"]


def _fields(shape: Schema, schemas: Schema) -> str:
    rows = []
    for name, field in sorted(shape["properties"].items(), key=lambda item: item[0] not in shape["required"]):
        if name in shape["required"]:
            default = "<td class=required>required"
        elif field.get("default") is None:
            default = "<td>"
        else:
            default = f"<td>{escape(json.dumps(field['default']))}"
        meaning = re.sub("`(.*?)`", r"<code>\1</code>", escape(field.get("description", "")))
        rows.append(f"<tr><td><code>{name}</code><td>{escape(_type(field, schemas))}{default}<td>{meaning}")
    return f"<table class=fields><tr><th>Field<th>Type<th>Default<th>Meaning{''.join(rows)}</table>"


def _example(url: str, body: dict[str, Any] | None, keyed: bool) -> str:
    if body is None:
        return "<p><b>The model on this server cannot answer this route.</b>"
    key = ' -H "Authorization: Bearer $TERCET_API_KEY"' if keyed else ""
    command = f"curl {shlex.quote(url)}{key} -d {shlex.quote(json.dumps(body))}"
    html = f"<pre>{escape(command)}</pre>"
    if blanks := [f"<code>{value}</code>" for value in body.values() if value in (TASK, CLASS)]:
        html += f"<p>Take {' and '.join(blanks)} from <code>/info</code>, which needs the key."
    return html
