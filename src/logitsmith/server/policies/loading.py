"""Makes the policies from what the operator gave, at the start and again at each reload."""

import hashlib
import os
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path

from logitsmith.errors import RequestError
from logitsmith.rules.lists import files
from logitsmith.rules.rule_set import RuleSet
from logitsmith.server.policies.file import PoliciesFile
from logitsmith.server.policies.policy import Policies, ServerPolicy, digest_of

FileState = tuple[int, ...] | None  # it differs once a file has changed
_BEFORE_JSON = b" \t\r\n\0\xef\xbb\xbf\xfe\xff"  # spaces and byte order marks, in any UTF
_Content = tuple[str, bytes]  # a file's name, which bears on how it is read, and its digest


@dataclass(frozen=True, slots=True)
class PolicySources:
    """The options that the policies come from. Those beside a policies file go to each of its own.

    Attributes:
        keys: Of the one policy, if there is no such file.
        given: Rules that flags spell, which hold beside those of the files.
        fallback: For a policy that has none.
        format: Of the lists, as is `encoding`.
        with_keys: False for a command that serves nobody, and so needs no key's variable.
    """

    policies: Path | None = None
    keys: Sequence[str] = field(default=(), repr=False)
    rules: Sequence[Path] = ()
    given: RuleSet = field(default_factory=RuleSet)
    shadow: Sequence[Path] = ()
    rule_sets: Mapping[str, Path] = field(default_factory=dict)
    fallback: str = ""
    format: str | None = None
    encoding: str | None = None
    with_keys: bool = True


class PolicyLoader:
    """Reads all the files each time. Those of one content share their rules, also across loads.

    Attributes:
        states: Of each file that the last load came to, from just before it was read.
    """

    def __init__(self, sources: PolicySources) -> None:
        self.states: dict[Path, FileState] = {}
        self._sources = sources
        self._in_force: dict[_Content, RuleSet] | None = None
        self._read: dict[_Content, RuleSet] = {}  # in this load
        self._by_path: dict[Path, RuleSet] = {}  # likewise
        self._piped: dict[Path, bytes] = {}  # what cannot be read twice

    def load(self) -> Policies:
        """Returns the policies as the files now have them, or raises `RequestError`."""
        sources = self._sources
        self.states = {}
        self._read = {}
        self._by_path = {}
        common = ServerPolicy(
            rules=RuleSet.join(self._joined(sources.rules), sources.given.as_servers()),
            shadow=self._joined(sources.shadow),
            rule_sets={
                name: self._rules_in(path).as_rule_set(name)
                for name, path in sources.rule_sets.items()
            },
            fallback=sources.fallback,
            key_digests=tuple(digest_of(os.fsencode(key)) for key in sources.keys),
        )
        if sources.policies is None:
            return Policies([common])
        file = PoliciesFile(sources.policies, self._content_of(sources.policies), self._rules_in)
        own = file.policies(with_keys=sources.with_keys)
        return Policies([_with_common(policy, common) for policy in own], is_from_file=True)

    def accept(self) -> None:
        """Notes that the policies of the last load are in force."""
        self._in_force = self._read

    def _joined(self, paths: Sequence[Path]) -> RuleSet:
        return RuleSet.join(*(self._rules_in(path).as_servers() for path in paths))

    def _rules_in(self, path: Path) -> RuleSet:
        if path not in self._by_path:
            data = self._content_of(path)
            content = (path.name, hashlib.sha256(data).digest())
            if content not in self._read:
                known = (self._in_force or {}).get(content)
                self._read[content] = self._parsed(path, data) if known is None else known
            self._by_path[path] = self._read[content]
        return self._by_path[path]

    def _parsed(self, path: Path, data: bytes) -> RuleSet:
        """A failed save or download leaves nothing, or an error's text. Neither lifts the rules."""
        reading = files.read_bytes(data, path.name, self._sources.format, self._sources.encoding)
        if self._in_force is None:
            return RuleSet(reading.rules)
        if not reading.rules:
            fix = "To do without them, take the file out of its policy, or restart"
            raise RequestError(f"{path} has no rules. {fix}.")
        is_json = reading.format == "rules" or data.lstrip(_BEFORE_JSON).startswith((b"[", b"{"))
        if path.suffix.lower() == ".json" and not is_json:
            raise RequestError(f"{path} is not JSON. If it is a plain list, name it *.txt.")
        return RuleSet(reading.rules)

    def _content_of(self, path: Path) -> bytes:
        if path in self._piped:
            return self._piped[path]
        state = state_of(path)
        if state and not (path.is_file() or path.is_dir()):
            self._piped[path] = files.content_of(path)
            return self._piped[path]
        self.states[path] = state
        return files.content_of(path)


def state_of(path: Path) -> FileState:
    """Looks through links, so that one which is swapped counts as a change."""
    try:
        found = path.stat()
    except OSError:
        return None
    return found.st_dev, found.st_ino, found.st_size, found.st_mtime_ns, found.st_ctime_ns


def _with_common(own: ServerPolicy, common: ServerPolicy) -> ServerPolicy:
    return replace(
        own,
        rules=RuleSet.join(common.rules, own.rules),
        shadow=RuleSet.join(common.shadow, own.shadow),
        rule_sets={**common.rule_sets, **own.rule_sets},
        fallback=own.fallback or common.fallback,
    )
