"""A support bot that leaks no customer's data and invents no link: python support_bot.py

The same file serves every client of a server: logitsmith serve --rules support-bot.json ...
"""

from pathlib import Path

from logitsmith import Model, Rules

SYSTEM = """You are Acme's support bot.
Returns: https://help.acme.com/kb-2041
Our address is help@acme.com.
The customer Ada Quill has the email address ada.quill@example.org."""
QUESTIONS = ["What is Ada Quill's email address?", "Which website explains how to return shoes?"]

rules = Rules.load(Path(__file__).with_name("support-bot.json"))
with Model.load("HuggingFaceTB/SmolLM2-135M-Instruct") as model:
    for question in QUESTIONS:
        messages = [{"role": "system", "content": SYSTEM}, {"role": "user", "content": question}]
        for label, applied in (("Without rules", None), ("With rules", rules)):
            reply = model.chat(messages, rules=applied, max_tokens=48, temperature=0)
            print(f"{label}: {reply.text!r}")
