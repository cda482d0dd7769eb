"""Small made-up files with the names and columns that the bundled recipes and studies read."""

import gzip

import tiny


def table(columns, rows, course=False):
    if course:
        columns, rows = ["", "id", *columns], [(n, f"x{n}", *row) for n, row in enumerate(rows)]
    return "".join("\t".join(map(str, row)) + "\r\n" for row in [columns, *rows])


def write_files(folder):
    def texts(seed, classes, first=0):
        return [(row["text"], first + n % classes) for n, row in enumerate(tiny.reviews(42, seed))]

    def pairs(seed, label):
        return [(row["first"], row["second"], label(row)) for row in tiny.pairs(40, seed)]

    def same(row):
        return float(row["both"] == "yes")

    two, files = ["sentence1", "sentence2"], {}
    for seed, part in enumerate(["train", "dev"]):
        files[f"ids-sst-{part}.csv"] = table(["sentence", "sentiment"], texts(seed, 5), True)
        files[f"ids-cfimdb-{part}.csv"] = table(["sentence", "sentiment"], texts(seed + 2, 2), True)
        files[f"quora-{part}.csv"] = table([*two, "is_duplicate"], pairs(seed, same), True)
        files[f"sts-{part}.csv"] = table([*two, "similarity"], pairs(seed + 2, lambda row: row["score"]), True)
    files["reviews/train.csv"] = table(["review", "stars"], texts(4, 5, first=1))
    files["banking77/train.csv"] = table(["text", "category"], texts(5, 4))
    files["mrpc/train.tsv"] = table(["#1 String", "#2 String", "Quality"], pairs(6, same))
    files["nli/train.csv"] = table(["premise", "hypothesis", "label"], pairs(7, lambda row: row["both"]))
    files["sst-trees/train.txt"] = "".join(f"({y} ({y} {text}) (2 .))\n" for text, y in texts(9, 5))
    for name, text in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_bytes(text.encode())
    rest = table([*two, "is_duplicate"], pairs(8, same), True)
    (folder / "quora-train-rest.csv.gz").write_bytes(gzip.compress(rest.encode()))
    return folder
