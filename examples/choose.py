"""One label with its probability, for routing or classification: python choose.py"""

from logitsmith import Model

TOPICS = ["sports", "cooking", "computer science"]
TEXTS = [
    "The striker scored twice in the second half.",
    "Simmer the onions in butter until they are soft.",
    "The compiler turns source code into machine instructions.",
]

with Model.load("HuggingFaceTB/SmolLM2-135M-Instruct") as model:
    for text in TEXTS:
        decision = model.choose(f'"{text}"\nThat sentence is about', TOPICS, raw=True)
        print(f"{decision.choice} ({decision.probabilities[decision.choice]:.0%}): {text}")
