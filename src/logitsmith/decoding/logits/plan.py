"""A request, checked and compiled. All that can be refused is refused here, before any step."""

from collections.abc import Iterable, Sequence
from functools import cached_property
from itertools import chain

import numpy as np

from logitsmith.api import notices as known
from logitsmith.api.parts import Part
from logitsmith.arrays import Logits, Mask
from logitsmith.checking.disclosure import shown
from logitsmith.checking.finders.pattern_index import refuse_crowds
from logitsmith.checking.goals.goal import Debt
from logitsmith.checking.goals.goals import before_answer
from logitsmith.checking.match import DEFAULT_HELD
from logitsmith.checking.sources import BETWEEN_SOURCES, NO_SOURCES, Sources
from logitsmith.checking.stops import Stops
from logitsmith.decoding.events import ObserverFactory
from logitsmith.decoding.logits.json_tokens import SyntaxTokens
from logitsmith.decoding.logits.layout import Layout, Turn
from logitsmith.decoding.logits.markers import MarkerTokens, names_marker, tags_in
from logitsmith.decoding.logits.spelt_debt import SpeltDebt, tokens_for
from logitsmith.decoding.logits.spelt_pattern import SpeltPattern
from logitsmith.decoding.options import Options
from logitsmith.decoding.screen import HiddenRules, hidden_rules
from logitsmith.decoding.urgency import check_room_for_debts
from logitsmith.errors import Notice, RequestError, blame
from logitsmith.formats.sections import JsonSpec
from logitsmith.grammar.contents import Contents, contents_of
from logitsmith.grammar.grammar import compile_grammar
from logitsmith.pacing import paced
from logitsmith.rules.compiled.constraints import Constraints
from logitsmith.rules.compiled.goals import unused_in_format
from logitsmith.rules.reports.warnings import warnings_for
from logitsmith.rules.rule import Rule
from logitsmith.rules.rule_set import RuleSet
from logitsmith.sampling.chain import Chain
from logitsmith.vocab.table import check_text

_ALL_ANSWER = Turn()
_SPARE_TOKENS = 16  # in a shortlist, for those that rules and rewinds take out
_FEWEST_RIVALS = 16  # among which a token's probability is taken, even where the draw is greedy
_LONGEST_HEAD = 200  # tokens; for more, a shortlist saves nothing
_MOST_PREDICTED = 1 << 18  # characters; the rest of a prediction is not used


class LocalPlan:
    """What all the choices of a request share.

    Attributes:
        parts: The rules of each part that a reply can have. Under None there are none.
        goals: Those of the answer's rules.
        tokens_for_debts: The room that it takes to write in all that those ask for.
        has_free_strings: If they ask for anything, whether a schema has strings to say it in.
        syntax: For a part that can be JSON, the tokens that its rules must spare there.
        suppressed: The tokens that are never drawn as text, whatever the rules say.
        marker_bias: What the rules add to a token when it is drawn as a marker.
        may_fail_in_grammar: Whether text that a grammar fixes can run into a match.
        may_copy_banned_characters: Whether the prompt has a character that a rule bans.
        predicted: The tokens of the request's `prediction`.
        hidden: The server's rules for each part, if more than the judged text can be returned.
        has_token_rules: Whether any rule acts on logits.
        has_biases: Whether a rule adds to some token's logit.
        may_rewind: Whether a token may have to be drawn again.
        rivals: How many of the likeliest tokens share all the probability, or 0 if all tokens do.
        shortlist_size: How many tokens to look for in a row, or 0 if the samplers need them all.
        uses_shortlists: Whether tokens can as a rule be drawn without a whole row of logits.
        notices: The warnings that are known before the first step.
    """

    def __init__(
        self,
        options: Options,
        constraints: Constraints,
        generatable: Mask,
        notices: Iterable[Notice] = (),
        *,
        turn: Turn = _ALL_ANSWER,
        most_held: int = DEFAULT_HELD,
        observers: Sequence[ObserverFactory] = (),
        wants_odds: bool = False,
        sources: Sources = NO_SOURCES,
    ) -> None:
        """`generatable` is the tokens that the engine may write. `Request` describes the rest."""
        refuse_crowds(constraints.matcher.patterns)
        vocabulary = constraints.vocabulary
        self.options = options
        self.rules = constraints.rules
        self.turn = turn
        self.most_held = most_held
        self.observers = observers
        self.wants_odds = wants_odds
        self.sources = sources
        self.vocabulary = vocabulary
        self.stops = Stops(options.stop)
        with blame("prediction"):
            self.predicted = vocabulary.encode(check_text(options.prediction[:_MOST_PREDICTED]))
        self.chain = Chain(options, options.samplers or None)
        self.grammar = compile_grammar(options.response_format, options.grammar, vocabulary)
        self.has_grammar = bool(self.grammar or turn.calls)
        schema = self.grammar.schema if self.grammar else None
        json = JsonSpec(schema.keys, schema.shape, schema.keys_of_fixed_strings) if schema else None
        self.markers = MarkerTokens(constraints)
        self.layout = Layout(turn, self.markers.is_blocked, json, bool(self.grammar), self._skips())
        self.parts: dict[Part | None, Constraints] = {None: Constraints(RuleSet(), vocabulary)}
        self.parts |= {part: constraints.in_part(part) for part in self.layout.parts}
        self.hidden: dict[Part, HiddenRules] = {}
        if wants_odds or options.stop or options.alternatives is not None:
            matchers = {part: self.parts[part].matcher for part in self.layout.parts}
            self.hidden = hidden_rules(constraints.rules, matchers, vocabulary)
        self.may_copy_banned_characters = _bans_characters_of(sources, constraints)
        answer = self.parts["answer"]
        self.may_fail_in_grammar = bool(
            turn.calls
            or (self.grammar and answer.rules.has(Rule.keeps_out))
            or (schema and schema.shape)
        )
        self._in_json = schema is not None
        self._spelt: dict[int, SpeltDebt] = {}
        self.goals = [] if turn.must_call else answer.goals
        self._spelt_patterns: dict[int, SpeltPattern] = {}
        unbegun = before_answer(self.goals, has_format=bool(self.grammar))
        debts = [self.spelt(debt) for debt in paced(unbegun.debts(0))]
        for debt in paced(unbegun.all_debts()):  # here, and not on the engine's thread
            if debt.patterns:
                self.spelt_pattern(debt)
        self.tokens_for_debts = tokens_for(debts)
        self.has_free_strings = False
        if schema and debts:
            self._check_contents(contents_of(schema.schema), debts)
        self.syntax: dict[Part | None, SyntaxTokens] = {}
        if schema and answer.matcher.characters:
            self.syntax["answer"] = SyntaxTokens(answer, answer.without_characters())
        tools = self.parts.get("tools")
        if tools and tools.tokens.selected:
            self.syntax["tools"] = SyntaxTokens(tools, self.markers.named)
        possible = self._suppress(generatable)
        token_rules = [part.tokens for part in self.parts.values()]
        self.has_token_rules = any(rules.selected for rules in token_rules)
        self.has_biases = any(rules.has_biases for rules in token_rules)
        self._biases_as_text: dict[tuple[Part | None, bool], Logits] = {}
        needs_rows = (
            options.processors
            or options.alternatives is not None
            or wants_odds
            or debts
            or unbegun.shaping
            or self.may_copy_banned_characters
            or any(rules.may_raise or rules.has_allow_list for rules in token_rules)
        )
        self.may_rewind = bool(constraints.rules or self.has_grammar or options.stop)
        has_head = 0 < self.chain.head <= _LONGEST_HEAD
        self.rivals = max(self.chain.head, _FEWEST_RIVALS) if has_head else 0
        self.shortlist_size = self.rivals + _SPARE_TOKENS if has_head else 0
        self.uses_shortlists = not needs_rows and (self.has_grammar or has_head)
        self.notices = [*notices, *self._notices(constraints, generatable)]
        if schema:
            self.notices += schema.notices
        if self.grammar:
            self.notices += unused_in_format(answer.rules)
        if not turn.must_call:
            self._check_first_step(possible)

    @cached_property
    def restricted_tokens(self) -> frozenset[int]:
        """Those that may be ruled out where there is no rule: the ends, and what is never text."""
        bias = self.bias_as_text(None, in_call=False)
        return self.vocabulary.cache.get(
            (frozenset, self.suppressed.tobytes()),
            lambda: self.vocabulary.end_ids.union(np.flatnonzero(bias).tolist()),
            lambda tokens: 100 * len(tokens),
        )

    def bias_as_text(self, part: Part | None, in_call: bool) -> Logits:
        """Returns what the rules of a part add to each token, with -inf if it is never drawn."""
        bias = self._biases_as_text.get((part, in_call))
        if bias is None:
            rules = self.parts[part].tokens
            suppressed = self.suppressed_in_calls if in_call else self.suppressed
            bias = rules.bias_without(suppressed)
            self._biases_as_text[part, in_call] = bias
        return bias

    def spelt(self, debt: Debt) -> SpeltDebt:
        """Returns a debt in this model's tokens."""
        spelt = self._spelt.get(id(debt))
        if spelt is None:
            spelt = SpeltDebt(debt, self.vocabulary, in_json=self._in_json)
            self._spelt[id(debt)] = spelt  # which keeps the debt, and so its id
        return spelt

    def spelt_pattern(self, debt: Debt) -> SpeltPattern:
        """Returns a debt's patterns in this model's tokens."""
        if id(debt) not in self._spelt_patterns:
            self._spelt_patterns[id(debt)] = SpeltPattern(debt, self.vocabulary)
        return self._spelt_patterns[id(debt)]

    def check_room(self, room: int) -> None:
        """Refuses a reply that has too few tokens for its debts. `room` is the context's."""
        most = self.options.max_tokens
        if most is not None and most >= 0:
            room = min(most, room)
        check_room_for_debts(self.tokens_for_debts, room)

    def _check_contents(self, contents: Contents, debts: Sequence[SpeltDebt]) -> None:
        shortest = min(len(spelt.phrases[0]) for spelt in debts)
        self.has_free_strings = shortest < contents.longest_string
        for spelt in debts:
            if not spelt.may_fit(contents):
                raise RequestError(
                    f"{spelt.debt.origin}: no value of the schema can hold the required "
                    f"{shown(spelt.debt, spelt.phrases[:1])}. Add a string for it, or drop the "
                    "rule.",
                    param=spelt.debt.origin,
                    code="conflicting_rules",
                )

    def _skips(self) -> str:
        """Returns the spacing that is dropped before an answer: none that its grammar wants."""
        if not (self.grammar and self.turn.thought):
            return " \n"
        allowed = self.grammar.allowed([])
        starting_with = self.vocabulary.starting_with
        return "".join(c for c in " \n" if not allowed[starting_with(c.encode())].any())

    def _suppress(self, generatable: Mask) -> Mask:
        """Notes the suppressed tokens, and returns those that can be an answer's text."""
        vocabulary = self.vocabulary
        turn = self.turn
        possible = generatable.copy()
        possible[vocabulary.ends] &= not self.options.ignore_eos
        if turn.calls:
            self.suppressed_in_calls = np.setdiff1d(
                np.flatnonzero(~possible), [*turn.calls.markers]
            )
        if thought := turn.thought:
            texts = " ".join((thought.opens, thought.closes, *thought.answers, thought.again))
            possible[list({*tags_in(texts, vocabulary).values()} - vocabulary.end_ids)] = False
        self.suppressed = np.flatnonzero(~possible)
        if not self.layout.is_plain:
            self.marker_bias: Logits = self.markers.named.masked_bias
        return possible

    def _notices(self, constraints: Constraints, generatable: Mask) -> Iterable[Notice]:
        distinct = {part.rules.parts: part for part in self.parts.values() if part.rules}
        about_rules = (warnings_for(part, generatable) for part in distinct.values())
        yield from dict.fromkeys(chain(self.chain.notices, *about_rules))
        for marker in dict.fromkeys(self.layout.blocked):
            is_hidden = names_marker(constraints.rules.hidden(), marker, self.vocabulary)
            yield known.MARKER_BLOCKED_BY_SERVER if is_hidden else known.of_blocked(marker)
        if self.turn.calls:
            yield from self.turn.calls.notices
        if self.turn.raw_markers is not None and self.parts["answer"] is not constraints:
            yield known.NO_PARTS

    def _check_first_step(self, possible: Mask) -> None:
        answer = self.parts["answer"]
        turn = self.turn
        if answer.has_bans:
            answer.check_first_token(possible, is_last=self.options.max_tokens == 1)
        given = turn.prefill if turn.begins_in == "answer" else ""
        if not self.grammar or not (answer.has_bans or given):
            return
        allowed = self.grammar.copy().allowed([], head=given.encode())
        param = self.grammar.param
        if not allowed.any():
            message = f"The message that is to be continued does not fit {param}. Change one."
            raise RequestError(message, param=param)
        possible &= (self.syntax["answer"].rules if "answer" in self.syntax else answer.tokens).mask
        if not (allowed & possible).any():
            raise RequestError(
                f"The rules ban every token that {param} can begin with. Allow one.",
                param=param,
                code="no_token_left",
            )


def _bans_characters_of(sources: Sources, constraints: Constraints) -> bool:
    """An allow-list that names tokens too is a rule on tokens, which only its mask can enforce."""
    characters = constraints.matcher.characters
    if characters.allowed is None or constraints.rules.has(_allows_tokens):
        return False
    return bool(characters.banned_in("".join(set(sources.text) - {BETWEEN_SOURCES})))


def _allows_tokens(rule: Rule) -> bool:
    return rule.action == "only" and rule.on_tokens
