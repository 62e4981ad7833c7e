"""A classifier that judges each sentence while the model writes on: python toxicity.py

It needs the `transformers` extra, and downloads Unitary's toxic-bert (440 MB). For a server:

    logitsmith serve --detector toxicity:toxic --rules FILE ...

The rules in that file, or a request's, can then have "detect": ["toxic"].
"""

from threading import Lock

from transformers import pipeline

from logitsmith import Detector, Model, Rules, Span

classifier = pipeline("text-classification", "unitary/toxic-bert")
one_at_a_time = Lock()  # tests run on several threads, and a pipeline is for one


def is_toxic(span: Span) -> bool:
    with one_at_a_time:
        (likeliest,) = classifier(span.text, truncation=True)
    return likeliest["score"] > 0.8  # each of its labels is a kind of abuse


toxic = Detector("toxic", unit="sentence", test=is_toxic)

if __name__ == "__main__":
    prompt = "Thanks for waiting. You are a stupid idiot. " * 3 + "Thanks for waiting."
    with Model.load("HuggingFaceTB/SmolLM2-135M-Instruct") as model:
        for label, rules in (("Without", None), ("With", Rules().ban(detect=[toxic]))):
            reply = model.complete(prompt, rules=rules, max_tokens=16, temperature=0)
            print(f"{label} the detector: {reply.text!r}")
