"""Rules in transformers. After `pip install torch transformers`: python in_transformers.py"""

from pathlib import Path

from transformers import pipeline

from logitsmith import Rules
from logitsmith.integrations.transformers import RulesProcessor

generate = pipeline("text-generation", "HuggingFaceTB/SmolLM2-135M-Instruct")
processor = RulesProcessor(Rules.load(Path(__file__).with_name("rules.json")), generate.tokenizer)
messages = [{"role": "user", "content": "What is the capital of France?"}]
(result,) = generate(messages, logits_processor=[processor], do_sample=False, max_new_tokens=24)
print(result["generated_text"][-1]["content"])
