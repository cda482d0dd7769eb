"""What a teacher knows of each word piece. A student starts from it, and so can read words that its texts lack."""

import numpy as np

from tercet.data.inputs import Inputs
from tercet.inference.predictor import Predictor

# The teacher reads at most so many pieces alone. More help a large vocabulary's rare words, and take longer.
MOST_READ = 32_000
# The principal directions that are kept. More slow the teaching down.
DIRECTIONS = 256
WORD_TABLE = "encoder.words.weight"


def piece_knowledge(teacher: Predictor, task: str, counts: np.ndarray) -> np.ndarray:
    """Describe each piece by the teacher's vector for it alone and, where the teacher has one, its table of words.

    Args:
        teacher: The teacher.
        task: The task whose vectors to take.
        counts: For each piece of the vocabulary, the training texts that have it.

    Returns:
        Float32 [pieces, at most DIRECTIONS], whose entries have a variance of about 1.
    """
    tokenizer = teacher.tokenise.tokenizer
    spelt = tokenizer.decode_batch([[piece] for piece in range(len(counts))])
    words = [word.removeprefix("##").strip() for word in spelt]
    # Vocabularies list their commoner pieces first.
    by_use = np.argsort(-counts, kind="stable")
    read = np.array([piece for piece in by_use if words[piece]][:MOST_READ])
    with teacher.pacing("Reading the vocabulary", len(read)):
        vectors = teacher.row_vectors(task, Inputs.of([words[piece] for piece in read]))
    alone = np.zeros((len(counts), vectors.shape[1]), np.float32)
    alone[read] = _standardised(vectors)

    parts = [alone]
    manifest = teacher.run.manifest
    having = [place for place, member in manifest.encoders.items() if task in member.tasks]
    if having and not manifest.is_export:
        table = teacher.run.weights(having[0]).get(WORD_TABLE)
        if table is not None and len(table) >= len(counts):
            parts.append(_standardised(table[: len(counts)].astype(np.float32)))
    both = np.hstack(parts)
    _, directions = np.linalg.eigh(both[read].T @ both[read])
    return _standardised(both @ directions[:, -DIRECTIONS:])


def _standardised(vectors: np.ndarray) -> np.ndarray:
    centred = vectors - vectors.mean(axis=0)
    return centred / (centred.std() or np.float32(1))
