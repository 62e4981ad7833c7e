"""`logitsmith choose`."""

import json
from typing import Annotated

from typer import Option

from logitsmith.cli.model_options import ModelOptions, Repeatable
from logitsmith.cli.terminal import harmless, say
from logitsmith.cli.text_options import AsJson, Prompt, Raw, System, prompt_of
from logitsmith.errors import RequestError

EXAMPLES = """\b
Examples:
  logitsmith choose -m HuggingFaceTB/SmolLM2-135M-Instruct --option Yes --option No \\
      "Is the sea salty? Answer Yes or No."
  logitsmith choose -m model.gguf --option bug --option question --json < ticket.txt
"""


def choose(
    *,
    model: ModelOptions,
    prompt: Prompt = None,
    option: Annotated[list[str], Option(help="A possible answer, of any length. Repeat it.")],
    system: System = None,
    raw: Raw = False,
    repeatable: Repeatable = False,
    as_json: AsJson = False,
) -> None:
    """Print each option's probability as the answer. The likeliest comes first."""
    from logitsmith.model import Model
    from logitsmith.server.reader import decided

    if len(option) < 2:
        raise RequestError("Give each of two or more answers its own --option.")
    asked = prompt_of(prompt, system, raw)
    with Model(model.backend(parallel=1)) as loaded:
        decision = loaded.choose(asked, option, raw=raw, repeatable=repeatable)
    if as_json:
        print(json.dumps(decided(decision)))
    else:
        for text, share in sorted(decision.probabilities.items(), key=lambda item: -item[1]):
            print(f"{share:.4f}\t{harmless(' '.join(text.splitlines()))}", flush=True)
        say(f"The options cover {100 * decision.coverage:.3g}% of what the model might say.")
    for warning in decision.warnings:
        say(f"warning: {warning.message}")
