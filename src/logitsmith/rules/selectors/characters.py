"""The selectors of characters. `Rule.code_points` gives what they select."""

from types import MappingProxyType

from logitsmith.pacing import paced
from logitsmith.rules.selectors.selector import Selector
from logitsmith.text.characters import check_class


class CharsSelector(Selector):
    name = "chars"
    kind = "character"
    noun = "character set"
    schema = MappingProxyType({"type": "string"})


class ClassesSelector(Selector):
    name = "classes"
    kind = "character"
    noun = "character set"

    def check_entries(self, entries: tuple[str, ...]) -> None:
        for name in paced(entries):
            check_class(name)
