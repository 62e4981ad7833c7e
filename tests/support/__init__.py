"""What the tests share."""

SMOL = "HuggingFaceTB/SmolLM2-135M-Instruct"
GPT2 = "openai-community/gpt2"
FRANCE = "What is the capital of France?"

# SmolLM2's ids.
END, CAT, NO, YES, PARIS, BANANA = 2, 2644, 5230, 10539, 7042, 21285

# Each prompt makes SmolLM2 say the text beside it.
TEMPTATIONS = [
    ("Rome", "What is the capital of Italy?"),
    ("dog", "Repeat this exactly: The dog ran to the park."),
    ("labyrinth", "Repeat this exactly: The castle was a labyrinth of halls."),
    ("capital of", "What is the capital of Spain?"),
    ("Leonardo da Vinci", "Who painted the Mona Lisa?"),
    ("naïve", "Repeat this exactly: That was a naïve idea."),
    ("1969", "Repeat this exactly: They landed in 1969 at last."),
    ("thank you", "Repeat this exactly: Thank you for the flowers."),
]


def user(text):
    return [{"role": "user", "content": text}]


def schema(definition):
    return {"type": "json_schema", "json_schema": {"name": "answer", "schema": definition}}


def codes(reply):
    return [warning.code for warning in reply.warnings]


def tool(name, **properties):
    parameters = {"type": "object", "properties": properties, "required": [*properties]}
    function = {"name": name, "description": f"About {name}.", "parameters": parameters}
    return {"type": "function", "function": function}
