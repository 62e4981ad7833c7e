"""Rules in llama-cpp-python: python in_llama_cpp.py model.gguf"""

import sys
from pathlib import Path

from llama_cpp import Llama

from logitsmith import Rules
from logitsmith.integrations.llama_cpp import RulesProcessor

llama = Llama(sys.argv[1], verbose=False)
processor = RulesProcessor(Rules.load(Path(__file__).with_name("rules.json")), llama)
messages = [{"role": "user", "content": "What is the capital of France?"}]
reply = llama.create_chat_completion(
    messages, logits_processor=processor, temperature=0, max_tokens=24
)
print(reply["choices"][0]["message"]["content"])
