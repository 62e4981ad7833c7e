"""Where a rule probably does not do what its author meant."""

from collections.abc import Iterable, Iterator, Sequence
from itertools import chain, filterfalse, islice

from logitsmith.arrays import NO_IDS, Ids, Mask
from logitsmith.checking.disclosure import is_visible
from logitsmith.checking.finders.patterns import pattern_for
from logitsmith.errors import Notice, listed, quote
from logitsmith.pacing import paced
from logitsmith.rules.actions.table import is_goal
from logitsmith.rules.compiled.constraints import Constraints
from logitsmith.rules.compiled.text_rules import matcher_for
from logitsmith.rules.compiled.token_rules import token_rules_for, token_rules_in
from logitsmith.rules.reports.slips import MOST_TYPED, taken_literally
from logitsmith.rules.rule import Rule
from logitsmith.rules.rule_set import RuleSet
from logitsmith.rules.selectors.table import finder_selectors_of
from logitsmith.text import characters, folding
from logitsmith.vocab.table import TokenTable

_MOST_WARNINGS = 16
_MOST_CHECKED = 200  # phrases of one rule
_COMMON = 20_000  # BPE numbers its tokens in the order of their frequency


def warnings_for(constraints: Constraints, generatable: Mask) -> list[Notice]:
    """Returns the warnings for a reply: about the client's rules that are idle or look mistyped."""
    rules = constraints.rules.visible()
    hints = chain(
        _idle_in(rules, constraints, generatable),
        slips_in(rules),
        _spellings_in(rules[-_MOST_WARNINGS:], constraints.vocabulary),
    )
    return list(dict.fromkeys(islice(hints, _MOST_WARNINGS)))


def hints_for_operator(constraints: Constraints, generatable: Mask) -> list[Notice]:
    """Returns the same about all the rules, the server's too."""
    rules = constraints.rules
    hints = chain(
        _idle_in(rules, constraints, generatable),
        all_slips_in(rules),
        _spellings_in(rules.where(_has_foreign_words), constraints.vocabulary),
    )
    return list(dict.fromkeys(islice(hints, _MOST_WARNINGS)))


def slips_in(rules: Sequence[Rule]) -> Iterator[Notice]:
    """Yields the warnings that need no vocabulary, for the last few rules: a request's own."""
    for rule in rules[-_MOST_WARNINGS:]:
        yield from _about(rule, of_text(rule))


def all_slips_in(rules: RuleSet) -> Iterator[Notice]:
    """Yields those for every rule. A list that many policies share is searched once."""
    for rule in rules.where(_has_slips):
        yield from _about(rule, of_text(rule))


def _idle_in(rules: RuleSet, constraints: Constraints, generatable: Mask) -> Iterator[Notice]:
    allowed = constraints.tokens.allowed & generatable
    for rule in paced(dict.fromkeys([*token_rules_in(rules), *rules.where(_may_miss)])):
        yield from _about(rule, without_effect(constraints, rule, allowed))


def _spellings_in(rules: Sequence[Rule], vocabulary: TokenTable) -> Iterator[Notice]:
    for rule in rules:
        yield from _about(rule, of_spellings(rule, rule.words[:_MOST_CHECKED], vocabulary))


def _about(rule: Rule, doubts: Iterable[tuple[str, str]]) -> Iterator[Notice]:
    return (Notice(code, rule.origin, f"{rule.origin}: {message}") for code, message in doubts)


def _has_slips(rule: Rule) -> bool:
    return any(of_text(rule))


def _has_foreign_words(rule: Rule) -> bool:
    return not all(map(str.isascii, rule.words[:_MOST_CHECKED]))


def of_text(rule: Rule) -> Iterator[tuple[str, str]]:
    """Yields a code and a message for each doubt that a rule's text alone raises."""
    for message in taken_literally(rule):
        yield "read_literally", message
    endless = [source for source in rule.regex[:_MOST_CHECKED] if pattern_for(source).runs_on]
    if endless:
        yield (
            "holds_stream",
            f"{listed(endless, 3)} can hold a stream back without bound, since any words may "
            "continue its match. Bound its repeats, as in .{0,200}.",
        )


def of_spellings(
    rule: Rule, words: Iterable[str], vocabulary: TokenTable
) -> Iterator[tuple[str, str]]:
    """Yields a code and a message where words match less, or more, than their author may think."""
    if rule.shift >= 0:
        return
    foreign = list(filterfalse(str.isascii, words))
    if korean := [word for word in foreign if "가" <= word[-1] <= "힣"]:
        cause = "is missed when a particle follows it, which is usual in Korean"
        yield "misses_particles", f"{listed(korean, 3)} {cause}. Use substrings."
    if rule.exact:
        return
    for word in foreign:
        form = folding.spellings(word)[-1]  # without its accents
        ids = [i for text in (form, form.title()) for i in vocabulary.ids_of(f" {text}".encode())]
        if form != folding.fold(word) and min(ids, default=_COMMON) < _COMMON:
            message = f"{quote(word)} also matches {quote(vocabulary[min(ids)].text.strip())}."
            yield "bans_bare_spelling", f'{message} With "exact": true it does not.'


def without_effect(
    constraints: Constraints, rule: Rule, allowed: Mask
) -> Iterator[tuple[str, str]]:
    """Yields a code and a message for each way in which the rule does less than it says."""
    ids = constraints.tokens.selected.get(rule, NO_IDS)
    if (rule.token_regex or rule.where) and not len(ids):
        yield "selects_nothing", "It selects no token of this model."
    for selector in finder_selectors_of(rule):
        yield from selector.warnings(rule)
    if rule.written and len(rule.words) == len(set(rule.written)):
        yield "selects_nothing", f"None of its words has other forms in {quote(rule.forms)}."
    if rule.action == "only" and (clusters := characters.clusters(rule.chars)):
        yield "cluster_parts", f"The code points of {listed(clusters)} are also allowed singly."
    if rule.action == "ban" or rule.shift < 0:
        return
    if rule.shift > 0 and (split := _in_bytes(rule, constraints.vocabulary)):
        message = f"{listed(split)} is several tokens, of which it raises only the last."
        yield "last_byte_only", f"{message} Use substrings to raise them all."
    if (rule.on_tokens or rule.on_characters) and len(ids):
        banned_ids = ids[~(allowed[ids] & constraints.tokens.characters.valid[ids])]
        is_broad = rule.token_regex or rule.where or rule.on_characters or len(ids) > 1000
        if len(banned_ids) == len(ids) or (len(banned_ids) and not is_broad):
            tokens = _named_tokens(constraints, rule, banned_ids)
            yield "overridden", f"A ban overrides it for {tokens}."
    if banned := _banned_texts(constraints, rule):
        yield "overridden", f"A ban on the text overrides it for {listed(banned)}."


def likely_mistakes(constraints: Constraints, rule: Rule) -> Iterator[str]:
    """Notes for `explain` alone: the rule works, but may reach further than intended."""
    vocabulary = constraints.vocabulary
    yield from (message for _, message in islice(of_spellings(rule, rule.words, vocabulary), 8))
    for text in paced(rule.pieces[:_MOST_CHECKED]):
        if common := _common_pieces(text, vocabulary):
            yield (
                f"{quote(text)} includes {listed(common)}, common in other words too. "
                "Use words to affect only this text."
            )
    if rule.action == "ban" and (rule.tokens or rule.pieces):
        yield "The model can spell the same text with other tokens. Use words to ban the text."
    if rule.shift < 0 and (short := [text for text in rule.substrings if _is_short_word(text)]):
        yield f"{listed(short)} also matches inside longer words. Use words to spare those."
    if rule.thins() and (banned := _banned_texts(constraints, rule)):
        yield f"A ban overrides it for {listed(banned)}."


def _common_pieces(text: str, vocabulary: TokenTable) -> list[str]:
    """Returns the tokens of letters, among several that spell a text, that other words use too."""
    ids = vocabulary.encode(text)
    if len(ids) < 2:
        return []
    # BPE numbers its tokens in the order of their frequency.
    frequent = [vocabulary[token].text for token in ids if token < len(vocabulary) // 4]
    return [piece for piece in frequent if piece.strip().isalpha()]


def _named_tokens(constraints: Constraints, rule: Rule, banned: Ids) -> str:
    """Lists banned tokens, unless a client could read the server's bans off that list."""
    vocabulary = constraints.vocabulary
    hidden = token_rules_for(constraints.rules.hidden(), vocabulary)
    if is_visible(rule) and not (hidden.allowed & hidden.characters.valid)[banned].all():
        return "some of its tokens"
    return listed(vocabulary[token].text for token in banned.tolist())


def _may_miss(rule: Rule) -> bool:
    """Whether a rule on text alone may do less than it says."""
    return bool(rule.selections) or is_goal(rule)


def _banned_texts(constraints: Constraints, rule: Rule) -> list[str]:
    """Returns those of the rule's own texts that some ban forbids."""
    vocabulary = constraints.vocabulary
    matcher = constraints.matcher
    if not (matcher or matcher.characters):
        return []
    whole = constraints.tokens.characters.after_character
    texts = [vocabulary[token].text for token in rule.ids[:_MOST_CHECKED] if whole[token]]
    if is_visible(rule) and (hidden := constraints.rules.hidden()):
        # The client gave ids and not these texts, so it must not learn which the server bans.
        servers = matcher_for(hidden)
        texts = [text for text in texts if not servers.banned_in(text, is_whole=False)]
    texts += rule.words + rule.substrings
    if rule.action != "only":
        texts += characters.singles(rule.chars)
    texts += [text for text in rule.tokens if not matcher.characters.banned_in(text)]
    ends = {vocabulary[token].text for token in vocabulary.end_ids}
    return [
        t for t in texts[:_MOST_CHECKED] if t not in ends and matcher.banned_in(t, is_whole=False)
    ]


def _in_bytes(rule: Rule, vocabulary: TokenTable) -> list[str]:
    """Returns the characters of a short `chars` that have no token, with or without a space."""
    if sum(map(len, rule.chars)) > MOST_TYPED:
        return []
    typed = characters.singles(rule.chars)
    return [c for c in typed if not any(vocabulary.ids_of(s.encode()) for s in (c, f" {c}"))]


def _is_short_word(text: str) -> bool:
    return len(text) <= 4 and text.isascii() and text.isalpha()
