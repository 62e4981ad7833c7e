"""Rules in a request to logitsmith's server or proxy.

After `make serve` and `pip install openai`: python in_server.py http://127.0.0.1:8000
"""

import sys
from pathlib import Path

from openai import OpenAI

from logitsmith import Rules

rules = Rules.load(Path(__file__).with_name("rules.json"))
client = OpenAI(base_url=f"{sys.argv[1]}/v1", api_key="none")
reply = client.chat.completions.create(
    model="any",
    messages=[{"role": "user", "content": "What is the capital of France?"}],
    temperature=0,
    max_tokens=24,
    extra_body={"rules": rules.to_json()},
)
print(reply.choices[0].message.content)
