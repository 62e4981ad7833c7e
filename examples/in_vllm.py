"""Rules in a vLLM that has logitsmith's processor: python in_vllm.py http://127.0.0.1:8000"""

import sys
from pathlib import Path

from openai import OpenAI

from logitsmith import Rules
from logitsmith.integrations.vllm import xargs

extra = {"vllm_xargs": xargs(Rules.load(Path(__file__).with_name("rules.json")))}
client = OpenAI(base_url=f"{sys.argv[1]}/v1", api_key="none")
model = client.models.list().data[0].id
messages = [{"role": "user", "content": "What is the capital of France?"}]
reply = client.chat.completions.create(
    model=model, messages=messages, temperature=0, max_tokens=24, extra_body=extra
)
print(reply.choices[0].message.content)
