"""Reads a policies file. An error names the line and the fix, and never quotes a key."""

import os
import re
import tomllib
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from logitsmith.errors import RequestError, quote, suggestion
from logitsmith.rules.options import parse_name
from logitsmith.rules.rule_set import RuleSet
from logitsmith.server.policies.policy import ServerPolicy, digest_of
from logitsmith.server.policies.toml_lines import line_of
from logitsmith.text.charsets import decode

VERSION = 1
MOST_BYTES = 4 << 20
LONGEST_FALLBACK = 2000  # characters

_TOP_FIELDS = ("version", "policies")
_FIELDS = ("keys", "rules", "shadow", "rule_sets", "fallback")
_DIGEST = re.compile(r"sha256:([0-9a-fA-F]{64})")
_VARIABLE = re.compile(r"env:([A-Za-z_][A-Za-z0-9_]*)")
_NO_KEYS_DIGEST = digest_of(b"")


class PoliciesFile:
    """One reading of such a file."""

    def __init__(self, path: Path, data: bytes, rules_in: Callable[[Path], RuleSet]) -> None:
        """`rules_in` reads a rules file that a policy names."""
        self._path = path
        self._rules_in = rules_in
        self._owners: dict[bytes, str] = {}  # each key's policy
        try:
            if len(data) > MOST_BYTES:
                raise RequestError(f"it is over the limit of {MOST_BYTES >> 20} MiB.")
            self._text, _ = decode(data, None, "a policies file")
            self._document = tomllib.loads(self._text)
        except RequestError as error:
            raise RequestError(f"{path}: {error}") from None
        except (tomllib.TOMLDecodeError, RecursionError) as error:
            raise RequestError(f"{path} is not valid TOML: {error}.") from None

    def policies(self, *, with_keys: bool = True) -> list[ServerPolicy]:
        """Returns them in order. A command that serves nobody can do without their keys."""
        self._check_version()
        self._check_fields([], self._document, _TOP_FIELDS)
        tables = self._document.get("policies")
        with self._at(["policies"]):
            if not (isinstance(tables, dict) and tables):
                raise RequestError("it has no policy. Begin one with a line [policies.NAME].")
        return [self._policy(name, table, with_keys) for name, table in tables.items()]

    def _check_version(self) -> None:
        version = self._document.get("version")
        if version is None:
            raise RequestError(f"{self._path}, line 1: begin the file with version = {VERSION}.")
        with self._at(["version"]):
            if type(version) is not int or version < VERSION:
                raise RequestError(f"write version = {VERSION}.")
            if version > VERSION:
                raise RequestError(f"version {version} needs a newer logitsmith. Upgrade it.")

    def _check_fields(
        self, keys: list[str], table: Mapping[str, Any], known: Sequence[str]
    ) -> None:
        for name in table:
            if name not in known:
                with self._at([*keys, name]):
                    raise RequestError(f"unknown field {quote(name)}. {suggestion(name, known)}")

    def _policy(self, name: str, table: object, with_keys: bool) -> ServerPolicy:
        keys = ["policies", name]
        with self._at(keys):
            parse_name(name)
            if not isinstance(table, dict):
                raise RequestError("a policy is a table. Begin it with a line [policies.NAME].")
        self._check_fields(keys, table, _FIELDS)
        with self._at([*keys, "fallback"]):
            fallback = parse_fallback(table.get("fallback", ""))
        return ServerPolicy(
            name=name,
            key_digests=self._key_digests(name, table) if with_keys else (),
            rules=self._rules([*keys, "rules"], table.get("rules", [])),
            shadow=self._rules([*keys, "shadow"], table.get("shadow", [])),
            rule_sets=self._rule_sets([*keys, "rule_sets"], table.get("rule_sets", {})),
            fallback=fallback,
        )

    def _key_digests(self, name: str, table: Mapping[str, Any]) -> tuple[bytes, ...]:
        keys = ["policies", name, "keys"]
        with self._at(keys if "keys" in table else keys[:-1]):
            listing = _texts(table.get("keys", []), 'keys = ["env:MY_KEY"]')
            if not listing:
                raise RequestError(f'{quote(name)} has no key. Add keys = ["env:MY_KEY"].')
        digests = []
        for given in listing:
            with self._at(keys, given):
                digest = _digest_for(given)
                owner = self._owners.setdefault(digest, name)
                if owner != name:
                    raise RequestError(
                        f"{quote(owner)} has this key too. Give each policy its own."
                    )
            digests.append(digest)
        return tuple(digests)

    def _rules(self, keys: list[str], given: object) -> RuleSet:
        with self._at(keys):
            names = _texts(given, f'{keys[-1]} = ["guard.json"]')
        files = []
        for name in dict.fromkeys(names):
            with self._at(keys, name):
                files.append(self._file(name).as_servers())
        return RuleSet.join(*files)

    def _rule_sets(self, keys: list[str], given: object) -> dict[str, RuleSet]:
        with self._at(keys):
            if not (isinstance(given, dict) and all(isinstance(n, str) for n in given.values())):
                raise RequestError('write it as in rule_sets = { slop = "slop.txt" }.')
        rule_sets = {}
        for name, file_name in given.items():
            with self._at([*keys, name]):
                rule_sets[name] = self._file(file_name).as_rule_set(parse_name(name))
        return rule_sets

    def _file(self, name: str) -> RuleSet:
        if "\0" in name:
            raise RequestError(f"{quote(name)} is no file's name.")
        path = self._path.parent / name
        try:
            return self._rules_in(path)
        except RequestError as error:
            if isinstance(error.__cause__, FileNotFoundError):
                raise RequestError(f"{error} Give its path from this file's folder.") from None
            raise

    @contextmanager
    def _at(self, keys: Sequence[str], item: object = None) -> Iterator[None]:
        """Puts the file and the line of a value before an error's message."""
        try:
            yield
        except RequestError as error:
            line = line_of(self._text, keys, item)
            raise RequestError(f"{self._path}, line {line}: {error}") from None


def parse_fallback(given: object) -> str:
    """Validates the answer that stands in for an empty one."""
    if not isinstance(given, str) or len(given) > LONGEST_FALLBACK:
        raise RequestError(f"a fallback is a text of {LONGEST_FALLBACK:,} characters at most.")
    if re.search("[\ud800-\udfff]", given):
        raise RequestError("the fallback is not valid text. Give it in UTF-8.")
    return given


def _texts(given: object, example: str) -> list[str]:
    if not (isinstance(given, list) and all(isinstance(item, str) for item in given)):
        raise RequestError(f"write a list of texts, as in {example}.")
    return given


def _digest_for(given: str) -> bytes:
    if found := _DIGEST.fullmatch(given):
        digest = bytes.fromhex(found[1])
        if digest == _NO_KEYS_DIGEST:
            raise RequestError("this is the SHA-256 of an empty key. Hash the key itself.")
        return digest
    found = _VARIABLE.fullmatch(given)
    if not found:
        raise RequestError(
            "a key is env: and a variable's name, or sha256: and 64 hexadecimal digits, which "
            '`printf %s "$KEY" | sha256sum` prints. The key itself does not belong in the file.'
        )
    key = os.environ.get(found[1], "").strip()
    if not key:
        raise RequestError(
            f"the variable {found[1]} is unset or empty. Set it before the server starts, or give "
            "the key as sha256: and its digest."
        )
    return digest_of(os.fsencode(key))
