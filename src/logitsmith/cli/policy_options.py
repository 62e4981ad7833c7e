"""The options for policies, shadow rules and the audit log, which `serve` and `batch` share."""

from dataclasses import dataclass
from pathlib import Path
from typing import Annotated

from typer import Option

from logitsmith.errors import RequestError, blame
from logitsmith.server.audit.log_file import AuditLog
from logitsmith.server.audit.recorder import Recorder
from logitsmith.server.policies.file import parse_fallback
from logitsmith.server.policies.loading import PolicySources


@dataclass
class PolicyOptions:
    """As the command line gave them."""

    policies: Annotated[
        Path | None, Option(metavar="FILE", help="A TOML file with the rules for each key.")
    ] = None
    shadow: Annotated[
        list[Path] | None,
        Option(metavar="FILE", help="Rules that change nothing; their matches are recorded."),
    ] = None
    fallback: Annotated[
        str | None, Option(metavar="TEXT", help="The answer if the rules leave none.")
    ] = None
    audit: Annotated[
        Path | None,
        Option(metavar="FILE", help="Add a line of JSON for each request. - is standard output."),
    ] = None
    audit_text: Annotated[
        bool, Option("--audit-text", help="Put the text of each match into the audit log too.")
    ] = False

    def sources(self, format: str | None, encoding: str | None) -> PolicySources:
        """Returns these options' share of where the policies come from."""
        if self.audit_text and self.audit is None:
            raise RequestError("--audit-text needs a log to write to. Add --audit FILE.")
        with blame("--fallback"):
            fallback = parse_fallback(self.fallback or "")
        return PolicySources(
            policies=self.policies,
            shadow=self.shadow or (),
            fallback=fallback,
            format=format,
            encoding=encoding,
        )

    def recorder(self, *other_files: Path) -> Recorder:
        """Opens the audit log, unless it is one of the command's `other_files`."""
        if self.audit is None:
            return Recorder()
        if self.audit.resolve() in (path.resolve() for path in other_files):
            raise RequestError(
                f"The audit log would be written into {self.audit}. Name another file."
            )
        return Recorder(AuditLog(self.audit), with_text=self.audit_text)
