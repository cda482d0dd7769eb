"""`tercet recipes`."""

from typing import Annotated

from typer import Argument

from tercet.cli import options as o


def recipes(
    name: Annotated[str | None, Argument(help="A recipe or study to print.", show_default=False)] = None,
    json: o.Json = False,
) -> None:
    """List the bundled recipes and studies, or print one to copy."""
    from tercet.errors import TercetError, suggest
    from tercet.recipe.load import bundled, read_toml

    kinds = {kind: bundled(kind) for kind in ("recipes", "studies")}
    paths = kinds["recipes"] | kinds["studies"]
    if name is not None and name not in paths:
        raise TercetError(f"There is no bundled recipe or study {name!r}. {suggest(name, paths)}")
    about = {
        kind: {n: read_toml(path).get("description", "") for n, path in own.items()} for kind, own in kinds.items()
    }
    if json:
        o.print_json(read_toml(paths[name]) if name else about)
    elif name:
        print(paths[name].read_text("utf-8"), end="")
    else:
        for kind, command in (("recipes", "train"), ("studies", "compare")):
            print(f"{kind.capitalize()}, for `tercet {command} NAME --data DIR`:")
            for listed, description in about[kind].items():
                print(f"  {listed:{max(map(len, paths))}}  {description}")
        print("To change one: tercet recipes NAME > mine.toml")
