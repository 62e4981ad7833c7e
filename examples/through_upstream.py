"""Rules on another server's model, such as Ollama's or llama-server's, with no proxy to start.

With the extra `proxy`: python through_upstream.py http://127.0.0.1:11434
"""

import sys
from pathlib import Path

from logitsmith import Model, Rules

rules = Rules.load(Path(__file__).with_name("rules.json"))
with Model.connect(sys.argv[1]) as model:
    reply = model.chat("What is the capital of France?", rules=rules, temperature=0, max_tokens=24)
print(reply.text)
