"""A sequence of rules that remembers the parts it was joined from, so that each compiles once."""

import json
import zlib
from collections.abc import Callable, Iterable, Mapping, Sequence
from functools import cached_property
from itertools import chain, groupby
from operator import attrgetter, is_
from typing import Any

from logitsmith.api.messages import Message, known_role, message_as_json, readable_text
from logitsmith.api.parts import Part, Scope
from logitsmith.checking.disclosure import is_visible
from logitsmith.errors import blame
from logitsmith.pacing import paced
from logitsmith.rules.actions.table import is_goal
from logitsmith.rules.rule import ChatText, Rule
from logitsmith.rules.selectors.table import has_tests, roles_read_by
from logitsmith.vocab.table import check_text

_SMALL_BYTES = 32 << 10  # about 300 words; neighbouring parts below this become one
_MOST_PARTS = 8  # each is searched on its own at every token
_TEXT_FIELDS = attrgetter(
    "tokens", "pieces", "token_regex", "chars", "classes", "words", "substrings", "regex"
)


class RuleSet(tuple[Rule, ...]):
    """Rules in order.

    A part keeps its hash, its size and its subsets. So when a request adds a word to the server's
    50,000, nothing has to walk through those again. Use `parts` as the key of a cache.
    """

    _parts: tuple["RuleSet", ...] = ()

    @staticmethod
    def join(*sets: Iterable[Rule]) -> "RuleSet":
        """Returns all the rules in order. Large parts stay as they are, and small ones merge."""
        parts: list[RuleSet] = []
        for rules in sets:
            rule_set = rules if isinstance(rules, RuleSet) else RuleSet(rules)
            for part in rule_set.parts:
                if parts and max(parts[-1].nbytes, part.nbytes) < _SMALL_BYTES:
                    parts[-1] = RuleSet(parts[-1] + part)
                else:
                    parts.append(part)
        if len(parts) > _MOST_PARTS:
            parts[:-1] = [RuleSet(chain(*parts[:-1]))]
        if len(parts) == 1:
            return parts[0]
        joined = RuleSet(sum(parts, ()))
        joined._parts = tuple(parts)
        return joined

    @property
    def parts(self) -> tuple["RuleSet", ...]:
        if self._parts or not self:
            return self._parts
        return (self,)

    def where(self, test: Callable[[Rule], object]) -> "RuleSet":
        """Returns the rules that pass a test. It must be a named function: its result is kept."""
        return self._derived(test, lambda rules: filter(test, rules))

    def has(self, test: Callable[[Rule], object]) -> bool:
        """Whether any rule passes a test. As for `where`, it must be a named function."""
        return any(part.where(test) for part in self.parts)

    def changed(self, change: Callable[[Rule], Rule]) -> "RuleSet":
        """Returns each rule as a function leaves it. As for `where`, it must be a named one."""
        return self._derived(change, lambda rules: map(change, rules))

    def in_part(self, part: Part) -> "RuleSet":
        """Returns the rules that cover one part of a reply."""
        return self._derived(part, lambda rules: (rule for rule in rules if part in rule.parts))

    def with_scope(self, scope: Scope) -> "RuleSet":
        """Gives a scope, unless it is empty, to the rules that have none and can take any."""

        def scoped(rule: Rule) -> Rule:
            if rule.scope or is_goal(rule):
                return rule
            rule = rule._replace(scope=scope)
            with blame(rule.origin):
                rule.check_scope()
            return rule

        return self._derived(scope, lambda rules: map(scoped, rules)) if scope else self

    def named_after(self, source: str) -> "RuleSet":
        """Gives each rule its default name, such as "guard.json#2" for the second of that file."""
        numbered = enumerate(self, 1)
        return RuleSet(
            rule._replace(default_name=f"{source}#{number}") for number, rule in numbered
        )

    def as_servers(self) -> "RuleSet":
        """Marks the rules as the operator's, which come before a request's, and go by name."""
        return self._as_servers if self.has(is_visible) else self

    def as_rule_set(self, name: str) -> "RuleSet":
        """Returns them as a set that a request can name. Its client learns no file's name."""

        def renamed(rules: RuleSet) -> Iterable[Rule]:
            return (rule._replace(origin="rule_sets") for rule in rules.named_after(name))

        return self._derived(("rule set", name), renamed)

    def visible(self) -> "RuleSet":
        """Returns the rules that a client may see."""
        return self.where(is_visible)

    def hidden(self) -> "RuleSet":
        """Returns the rules that a client may not see."""
        return self.where(_is_hidden)

    @property
    def banned_ids(self) -> frozenset[int]:
        """The tokens that a ban names by their ids."""
        return frozenset(chain.from_iterable(rule.ids for rule in self.where(_bans_ids)))

    def needs_messages(self) -> bool:
        """Whether any rule has a selector that reads a chat's messages."""
        return self.has(_reads_messages)

    def has_tests(self) -> bool:
        """Whether any rule calls a user's function on text, which may be slow."""
        return self.has(_has_tests)

    def with_chat(self, messages: Sequence[Message]) -> "RuleSet":
        """Gives a chat's messages to the rules that read them."""
        if not self.needs_messages():
            return self
        is_whole = self.has_tests()
        texts = []
        with blame("messages"):
            for message in paced(messages, 256):
                content = check_text(readable_text(message))
                given = json.dumps(message_as_json(message), default=repr) if is_whole else ""
                texts.append({"role": known_role(message.role), "content": content, "given": given})
        return self.with_messages(texts)

    def with_messages(self, messages: Iterable[Mapping[str, Any]]) -> "RuleSet":
        """Gives each rule the `content` of those messages whose `role` its selectors read.

        A rule with a user's test gets what each has under `given`, which is all of it in JSON.
        """
        if not self.needs_messages():
            return self
        texts = [ChatText(m["role"], m.get("content") or "", m.get("given", "")) for m in messages]
        runs: list[Iterable[Rule]] = []
        for part in self.parts:
            if not part.needs_messages():
                runs.append(part)
                continue
            for run in part._runs:
                if _reads_messages(run[0]):
                    runs.append([_with_messages(rule, texts) for rule in run])
                else:
                    runs.append(run)
        return RuleSet.join(*runs)

    def _derived(self, key: object, change: Callable[["RuleSet"], Iterable[Rule]]) -> "RuleSet":
        """Changes each part once. What stays the same is not copied, so it keeps its indexes."""
        if self._parts:
            parts = tuple(part._derived(key, change) for part in self._parts)
            return self if all(map(is_, parts, self._parts)) else RuleSet.join(*parts)
        if key not in self._subsets:
            made = RuleSet(change(self))
            is_same = len(made) == len(self) and all(map(is_, made, self))
            self._subsets[key] = None if is_same else made
        kept = self._subsets[key]
        return self if kept is None else kept

    @cached_property
    def nbytes(self) -> int:
        """Roughly the memory that the rules take."""
        if self._parts:
            return sum(part.nbytes for part in self._parts)
        fields = chain.from_iterable(map(_TEXT_FIELDS, self))
        texts = list(chain.from_iterable(filter(None, fields)))
        for rule in filter(attrgetter("selections"), self):
            texts += (str(entry) for _, entries in rule.selections for entry in entries)
        for rule in filter(_has_options_or_messages, self):
            texts += rule.option("allow", ())
            texts += (message.text + message.given for message in rule.messages or ())
        ids = sum(len(rule.ids) for rule in self)
        patterns = 1000 * sum(len(rule.regex) for rule in self)  # each is costly to index
        return patterns + 256 * len(self) + 72 * ids + 80 * len(texts) + 4 * sum(map(len, texts))

    @cached_property
    def label_checksum(self) -> int:
        """The same for rules with the same labels, in any process and however they were joined."""
        if self._parts:
            return sum(part.label_checksum for part in self._parts)
        return sum(zlib.crc32(json.dumps(rule.label).encode()) for rule in self)

    def __hash__(self) -> int:
        return self._hash

    def __reduce__(self) -> tuple[type["RuleSet"], tuple[tuple[Rule, ...]]]:
        """A string's hash differs between processes, so nothing that was derived is pickled."""
        return RuleSet, (tuple(self),)

    @cached_property
    def _as_servers(self) -> "RuleSet":
        marked = []
        for number, rule in enumerate(self, 1):
            default_name = rule.default_name or str(number)
            origin = f"the server's rule {rule.name or default_name}"
            marked.append(rule._replace(from_server=True, origin=origin, default_name=default_name))
        return RuleSet(marked)

    @cached_property
    def _hash(self) -> int:
        return super().__hash__()

    @cached_property
    def _runs(self) -> list["RuleSet"]:
        """Sets apart the rules that read messages, so that those around them keep their indexes."""
        return [RuleSet(run) for _, run in groupby(self, _reads_messages)]

    @cached_property
    def _subsets(self) -> dict[object, "RuleSet | None"]:
        """What `_derived` has made, by its key. None stands for these rules themselves."""
        return {}


def _is_hidden(rule: Rule) -> bool:
    return not is_visible(rule)


def _bans_ids(rule: Rule) -> bool:
    return rule.action == "ban" and bool(rule.ids)


def _has_options_or_messages(rule: Rule) -> bool:
    return bool(rule.options or rule.messages)


def _has_tests(rule: Rule) -> bool:
    return bool(rule.selections) and has_tests(rule)


def _reads_messages(rule: Rule) -> bool:
    return bool((rule.selections or rule.options) and roles_read_by(rule)) or _has_tests(rule)


def _with_messages(rule: Rule, messages: list[ChatText]) -> Rule:
    if _has_tests(rule):
        return rule._replace(messages=tuple(messages))
    roles = roles_read_by(rule)
    read = (ChatText(role, text) for role, text, _ in messages if role in roles and text)
    return rule._replace(messages=tuple(read))
