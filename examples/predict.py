"""Predictions from a run of the bundled example: python examples/predict.py runs/example"""

import sys

import tercet

EXAMPLES = {
    "topic": ["I was billed twice this month.", "The app closes when I open the settings.", "Where is my parcel?"],
    "paraphrase": [
        ("How do I boil an egg?", "What is the way to cook an egg in boiling water?"),
        ("How do I boil an egg?", "Why is the sea salty?"),
    ],
    "similarity": [("A man sings.", "A man is singing."), ("A man sings.", "The shop shuts at six.")],
}

model = tercet.load(sys.argv[1])
for task, inputs in EXAMPLES.items():
    print(f"\n{task}")
    for texts, answer in zip(inputs, model.predict(inputs, task), strict=True):
        shown = f"{answer:.1f}" if isinstance(answer, float) else answer
        print(f"  {shown:10} {texts if isinstance(texts, str) else ' | '.join(texts)}")
