"""The pairs that do not work. Each row is a use, the kinds of run, and some words."""

from contract.kinds import KINDS

PUBLISHED_SCORES = ["published-encoder", "published-cross-encoder"]
PUBLISHED = [*PUBLISHED_SCORES, "published-classifier"]
EXPORTS = ["onnx-calibrated", "onnx-several-tasks", "onnx-search"]
STUDENTS = ["static", "cascade"]
TRAINED_SEARCHES = ["search", "reranked-search"]
SEARCHES = [*TRAINED_SEARCHES, "onnx-search"]
TRAINED_SCORES = ["refitted-score", "pair-score", "pair-cosine"]
WITHOUT_CLASSES = [*TRAINED_SCORES, *SEARCHES, *PUBLISHED_SCORES]
TRAINED_ON_TEXTS = [kind for kind in KINDS if kind not in PUBLISHED and not KINDS[kind].task.reads_pairs]
WITH_ONE_COLUMN = [kind for kind in TRAINED_ON_TEXTS if kind not in ("features", "fields")]
TRAINED_ON_PAIRS = [kind for kind in KINDS if kind not in PUBLISHED and KINDS[kind].task.reads_pairs]
MEAN_POOLED = ["classes", "refitted-score", "pair-classes", "several-tasks", "continued", "self-trained"]
MEAN_POOLED += ["whole-rows", "fields", "class-names", "calibrated", "promised-recall", "by-time"]

# The words are those of the message that give its reason.
REFUSALS = [
    ("model.predict: the other shape", WITH_ONE_COLUMN, "a list of texts"),
    ("model.predict: the other shape", ["features"], "reads other columns beside its text"),
    ("model.predict: the other shape", TRAINED_ON_PAIRS, "takes a list of pairs"),
    ("model.predict: the other shape", ["published-encoder"], "a sentence encoder with no classifier"),
    ("model.predict_proba", WITHOUT_CLASSES, "predicts a score, so it has no probabilities"),
    ("predict --top-k", WITHOUT_CLASSES, "A score has no classes"),
    ("predict --novelty", PUBLISHED, "They are gathered in training"),
    ("report", PUBLISHED, "A published model has no rows of its own"),
    ("report UNLABELLED", PUBLISHED, "a published model has no dev rows to drift from"),
    ("report UNLABELLED", SEARCHES, "needs a column of queries and one of answers"),
    ("report --suspects", PUBLISHED, "A published model has no rows of its own"),
    ("report --suspects", EXPORTS, "checks a run's own rows"),
    (
        "report --suspects",
        ["labels", "promised-labels", "words", "static", *TRAINED_SEARCHES],
        "not several labels a row or a search",
    ),
    ("report --suspects", ["class-names"], "this run was trained without any"),
    ("report --suspects", ["cascade"], "Look for suspects in the teacher's run"),
    ("calibrate", [*TRAINED_SCORES, *TRAINED_SEARCHES], "A rule is for classes or labels"),
    ("calibrate", PUBLISHED, "A published model has no run to store a rule in"),
    ("calibrate", EXPORTS, "does not know what rows its model has learnt"),
    ("calibrate --min-recall", [*TRAINED_SCORES, *TRAINED_SEARCHES], "A rule is for classes or labels"),
    ("calibrate --min-recall", PUBLISHED, "A published model has no run to store a rule in"),
    ("calibrate --min-recall", EXPORTS, "does not know what rows its model has learnt"),
    ("calibrate --min-recall", ["whole-rows"], "is a level of a tree"),
    ("distill", SEARCHES, "is a search, which cannot be distilled"),
    ("distill", PUBLISHED_SCORES, "score is not in the labels' unit"),
    ("distill", ["class-names"], "compared with its teacher on labelled rows"),
    ("train --model", EXPORTS, "is an export"),
    ("compare --model", EXPORTS, "is an export"),
    ("train --model", STUDENTS, "only a teacher can train"),
    ("compare --model", STUDENTS, "only a teacher can train"),
    ("export --to transformers", STUDENTS, "has no class for a static student"),
    ("export --to sentence-transformers", STUDENTS, "has no class for a static student"),
    ("export --to onnx", EXPORTS, "is already an export"),
    ("export --to mlflow", EXPORTS, "is already an export"),
    ("export --to transformers", EXPORTS, "is already an export"),
    ("export --to transformers", PUBLISHED, "already in the format of transformers"),
    ("export --to transformers", TRAINED_SEARCHES, "transformers has no class for a search"),
    ("export --to transformers", MEAN_POOLED, "its pooling is `mean`"),
    ("export --to transformers", ["features"], "This library reads only texts"),
    ("export --to sentence-transformers", ["features"], "This library reads only texts"),
    ("export --to transformers", ["pair-cosine"], "encodes the two texts of a pair apart"),
    ("export --to transformers", ["ensemble"], "averages the outputs of 2 members"),
    ("export --to sentence-transformers", EXPORTS, "is already an export"),
    ("export --to sentence-transformers", PUBLISHED, "already in the format of sentence-transformers"),
    ("export --to sentence-transformers", ["ensemble"], "averages the outputs of 2 members"),
    ("serve /rerank", [*TRAINED_ON_TEXTS, "published-classifier"], "needs a task that reads pairs"),
]

# The words are the cause. These pairs must fail, so a row has to go once its fault is mended.
FAULTS = []
