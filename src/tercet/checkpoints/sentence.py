"""What sentence-transformers does around a model's encoder: prompts, a length limit, pooling and further modules."""

import re
from dataclasses import dataclass, field

from tercet.checkpoints.architecture import Config
from tercet.checkpoints.files import Files
from tercet.checkpoints.pooling import POOLINGS, Pooler

MODES = {"cls": "first", "mean": "mean", "max": "max", "lasttoken": "last"}
DENSE_ACTIVATIONS = {"Tanh": "tanh", "Identity": "identity", "ReLU": "relu", "GELU": "gelu", "SiLU": "silu"}
# Of the Transformer module's keys, these are followed or make no difference to a text's vector.
KNOWN_KEYS = {
    "max_seq_length",
    "do_lower_case",
    "transformer_task",
    "modality_config",
    "module_output_name",
    "unpad_inputs",
}
E5 = re.compile(r"intfloat/(multilingual-)?e5-(small|base|large)(-v2)?")  # only their cards name their prompts


@dataclass
class Modules:
    library: Config = field(default_factory=dict)  # config_sentence_transformers.json
    length: int | None = None
    lowercase: bool = False
    pooling: str | None = None
    pooler: Pooler | None = None
    dense: str | None = None  # the folder of the pooler's weights
    normalize: bool = False
    prompts: dict[str, str] = field(default_factory=dict)
    default_prompt: str = ""
    unsupported: list[str] = field(default_factory=list)  # each thing that Tercet cannot do likewise, by name

    @property
    def similarity(self) -> str:
        """How the library compares two of the model's vectors."""
        name = self.library.get("similarity_fn_name") or "cosine"
        return "cosine" if name == "dot" and self.normalize else name


def sentence_modules(files: Files, config: Config) -> Modules:
    """Read a model's sentence-transformers files. A model that has none gets the defaults."""
    listed = files.json("modules.json")
    if not listed:
        return Modules()
    library = files.json("config_sentence_transformers.json")
    own = files.json("sentence_bert_config.json") or files.json(f"sentence_{config.get('model_type')}_config.json")
    found = Modules(library, own.get("max_seq_length"), bool(own.get("do_lower_case")))
    found.prompts = {name: text for name, text in (library.get("prompts") or {}).items() if text}
    if not found.prompts and E5.fullmatch(files.repository):
        found.prompts = {"query": "query: ", "passage": "passage: "}
    found.default_prompt = found.prompts.get(library.get("default_prompt_name"), "")
    found.unsupported += [f"the setting {key}" for key, value in own.items() if value and key not in KNOWN_KEYS]
    if library.get("truncate_dim"):
        found.unsupported.append("the setting truncate_dim")
    for place, module in enumerate(listed):
        package, _, module_type = module["type"].rpartition(".")
        if not package.startswith("sentence_transformers"):
            module_type = module["type"]
        is_encoder = module_type == "Transformer" and place == 0 and module["path"] == ""
        if module_type == "Pooling" and not found.pooling:
            _pooling(found, _settings(files, module))
        elif module_type == "Dense" and found.pooling and not found.dense and not found.normalize:
            found.dense = module["path"]
            _dense(found, _settings(files, module))
        elif module_type == "Normalize" and found.pooling:
            found.normalize = True
        elif not is_encoder:
            found.unsupported.append(f"the module {module['path'] or module_type} ({module_type})")
    return found


def _settings(files: Files, module: Config) -> Config:
    file = f"{module['path']}/config.json"
    if not files.path(file):
        raise files.lacks(file, "Its modules.json names that module. Get a complete copy.")
    return files.json(file)


def _pooling(found: Modules, settings: Config) -> None:
    # Earlier versions have a flag for each mode, such as pooling_mode_max_tokens.
    flags = (re.fullmatch(r"pooling_mode_(.+?)(_tokens?)?", key) for key, value in settings.items() if value)
    modes = settings.get("pooling_mode") or [flag[1] for flag in flags if flag] or "mean"
    mode = modes if isinstance(modes, str) else " and ".join(modes)
    found.pooling = MODES.get(mode, "mean")
    if mode not in MODES:
        found.unsupported.append(f"{mode} pooling")
    if found.prompts and not settings.get("include_prompt", True):
        found.unsupported.append("pooling that leaves out the prompt")


def _dense(found: Modules, settings: Config) -> None:
    function = settings.get("activation_function", "Tanh").rpartition(".")[2]
    inputs = settings.get("in_features")
    outputs = settings.get("out_features")
    pooling = next((name for name, steps in POOLINGS.items() if steps == (found.pooling, True)), None)
    oddities = {
        f"from {inputs} to {outputs} dimensions": inputs != outputs,
        f"with {function}": function not in DENSE_ACTIVATIONS,
        "on the tokens": settings.get("module_input_name", "sentence_embedding") != "sentence_embedding",
        "with a residual": settings.get("use_residual"),
        f"after {found.pooling} pooling": pooling is None,
    }
    if odd := [name for name, holds in oddities.items() if holds]:
        found.unsupported.append(f"a Dense module {odd[0]}")
    else:
        found.pooling = pooling
        found.pooler = Pooler(DENSE_ACTIVATIONS[function])
