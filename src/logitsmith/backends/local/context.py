"""How long a text the model takes, and how long a one it was trained on."""

from typing import NamedTuple

from logitsmith.errors import Notice


class Context(NamedTuple):
    """A slot's length and the model's trained length, in tokens. `size` may be the larger."""

    size: int
    trained: int

    def warnings(self, length: int) -> list[Notice]:
        """Returns the warning for a text of `length` tokens, if it is beyond the model."""
        if length <= self.trained:
            return []
        message = (
            f"The model was trained on at most {self.trained:,} tokens. Past that, its replies "
            "may be empty or make no sense. Keep the prompt and its reply shorter."
        )
        return [Notice("beyond_trained_context", None, message)]
