"""The head of a model that transformers saved for sequence classification."""

import re
from dataclasses import dataclass

from tercet.checkpoints.architecture import ACTIVATIONS, Config
from tercet.checkpoints.pooling import Pooler

# Each family's hidden layer, its activation (or the key that names it, with its default), and its last layer.
_ROBERTA = "classifier.dense", "tanh", "classifier.out_proj"
_DEBERTA = "pooler.dense", "pooler_hidden_act=gelu", "classifier"
LAYERS = {
    "bert": ("pooler.dense", "tanh", "classifier"),
    "albert": ("pooler", "tanh", "classifier"),
    "distilbert": ("pre_classifier", "relu", "classifier"),
    "electra": ("classifier.dense", "gelu", "classifier.out_proj"),
    "modernbert": ("head.dense", "classifier_activation=gelu", "classifier"),
    **dict.fromkeys(["roberta", "xlm-roberta", "camembert", "mpnet"], _ROBERTA),
    **dict.fromkeys(["deberta", "deberta-v2"], _DEBERTA),
}
OTHER_HEADS = ("ForSequenceClassification", "ForTokenClassification", "ForQuestionAnswering", "ForMultipleChoice")


@dataclass(frozen=True)
class Classifier:
    labels: list[str]  # none, if it gives one score
    multilabel: bool
    pairs: bool  # whether it is known to read pairs. Its files rarely say
    sigmoid: bool  # of its one score
    pooling: str
    pooler: Pooler
    modules: dict[str, str]  # the published names of `pooler`, `pooler.norm` and `out`


def head_class(config: Config) -> str | None:
    """The name of the model's class in transformers, if it has a head that was trained on labels."""
    return next((name for name in config.get("architectures") or [] if name.endswith(OTHER_HEADS)), None)


def classifier(config: Config, library: Config) -> Classifier | None:
    """The head, if Tercet can run it. `library` is the content of `config_sentence_transformers.json`."""
    family = config.get("model_type")
    if family not in LAYERS or not (head_class(config) or "").endswith("ForSequenceClassification"):
        return None
    hidden, activation, out = LAYERS[family]
    key, _, activation = activation.rpartition("=")
    activation = config.get(key, activation)
    names = config.get("id2label") or {number: f"LABEL_{number}" for number in range(config.get("num_labels", 2))}
    labels = [str(names[number]) for number in sorted(names, key=int)]
    problem = config.get("problem_type")
    # sentence-transformers has kept a cross-encoder's last function in three places.
    last_function = (
        library.get("activation_fn")
        or config.get("sentence_transformers", {}).get("activation_fn")
        or config.get("sbert_ce_default_activation_function")
    )
    single = len(labels) == 1
    default_function = "Identity" if problem == "regression" else "Sigmoid"
    function = (last_function or default_function).rpartition(".")[2]
    if single and function not in ("Identity", "Sigmoid"):
        return None
    if not single and problem == "regression":  # it gives several scores at once
        return None
    if activation not in ("tanh", *ACTIVATIONS):
        return None

    modern = family == "modernbert"
    modules = {"pooler": hidden, "out": out}
    if modern:
        modules["pooler.norm"] = "head.norm"
    is_cross_encoder = bool(last_function) or (single and not problem)
    is_nli = any(re.match("entail", label, re.IGNORECASE) for label in labels)
    return Classifier(
        labels=[] if single else labels,
        multilabel=problem == "multi_label_classification",
        pairs=is_cross_encoder or is_nli,
        sigmoid=single and function == "Sigmoid",
        pooling="mean-pooler" if modern and config.get("classifier_pooling") == "mean" else "cls",
        pooler=Pooler(activation, config.get("norm_eps", 1e-5) if modern else None),
        modules=modules,
    )
