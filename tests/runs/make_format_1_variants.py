"""How Tercet 0.1.0 made format-1-albert/ and format-1-electra/, through `transformers`. Never make them again."""

import json
import shutil
import tempfile
from contextlib import chdir
from pathlib import Path

import tiny

import tercet

HERE = Path(__file__).resolve().parent
TEXTS = ["good lovely soup", "awful plot, isn't it?", "plain " * 100]
TASK = {"train": tiny.reviews(48), "text": "text", "label": "label"}

if __name__ == "__main__":
    answers = {}
    for family, pooling in (("albert", "cls"), ("electra", "mean")):
        with tempfile.TemporaryDirectory() as scratch, chdir(scratch):
            tiny.save_checkpoint(family, family, hidden_size=8, intermediate_size=12, embedding_size=4)
            tercet.train(tercet.Recipe(**TASK | tiny.QUICK, model=family, pooling=pooling, out="run"))
            model = tercet.load(shutil.move("run", HERE / f"format-1-{family}"))
        answers[family] = model.predict_proba(TEXTS).tolist()
    (HERE / "format-1-variants.json").write_text(json.dumps(answers, indent=1) + "\n")
