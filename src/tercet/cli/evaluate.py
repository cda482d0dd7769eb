from tercet.cli import options as o


def evaluate(
    run: o.Run,
    file: o.File,
    task: o.Task = None,
    text: o.Text = None,
    label: o.Label = None,
    device: o.Device = None,
    precision: o.Precision = "fp32",
    header: o.Header = None,
    encoding: o.Encoding = None,
    delimiter: o.Delimiter = None,
    sheet: o.Sheet = None,
    json: o.Json = False,
) -> None:
    """Score a labelled table."""
    from tercet.inference.model import Model
    from tercet.runs.run import open_run

    options = o.given(text=text, label=label, header=header, encoding=encoding, delimiter=delimiter, sheet=sheet)
    result = Model(open_run(run), device, precision).evaluate(file, task, **options)
    if json:
        o.print_json(result.to_json())
    else:
        result.show()
        result.show_classes()
