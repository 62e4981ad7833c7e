"""Makes errors and warnings name a dialect's own fields, and not those of a chat request."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import replace
from typing import NamedTuple

from logitsmith.errors import Notice, RequestError


class FieldNames(NamedTuple):
    """`own` has the dialect's name for each field of a chat request that it calls otherwise."""

    own: Mapping[str, str]

    def in_notice(self, notice: Notice) -> Notice:
        return replace(notice, param=self.own.get(notice.param or "", notice.param))

    @contextmanager
    def in_errors(self) -> Iterator[None]:
        """Renames the field in each error that is raised inside."""
        try:
            yield
        except RequestError as error:
            if error.param is None or error.param not in self.own:
                raise
            name = self.own[error.param]
            message = str(error)
            if message.startswith(error.param):
                message = name + message.removeprefix(error.param)
            raise RequestError(message, param=name, code=error.code) from error

    def move(self, values: Mapping[str, object], chat: dict[str, object]) -> None:
        """Sets a chat's fields to the values of their counterparts, where those have any."""
        for name, value in values.items():
            if value is not None and chat.setdefault(name, value) != value:
                message = f"{name} disagrees with {self.own[name]}. Send only one."
                raise RequestError(message, param=name)
