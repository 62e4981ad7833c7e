"""The options that choose and size a model, for the commands that run one."""

from dataclasses import dataclass
from typing import TYPE_CHECKING, Annotated, Any, cast

from typer import Context, Option

from logitsmith.engines.engine import DEFAULT_CACHE_RAM, Resources
from logitsmith.errors import RequestError, needs_extra

if TYPE_CHECKING:
    from logitsmith.backends.local.backend import LocalBackend
    from logitsmith.backends.remote.backend import RemoteBackend
    from logitsmith.server.limits import Limits

_FOR_ENGINE = ("threads", "gpu_layers", "engine", "cache_type", "cache_ram", "drafts")
_FOR_UPSTREAM = ("upstream_key", "upstream_timeout", "upstream_method", "upstream_header", "vocab")


def _option(name: str, help: str, metavar: str | None = None, *others: str) -> Any:
    variable = f"LOGITSMITH_{name.upper().replace('-', '_')}"
    return Option(*others, f"--{name}", envvar=variable, help=help, metavar=metavar)


@dataclass(frozen=True)
class ModelOptions:
    """The arguments of `Model.load`, but for `parallel`, or else those of `Model.connect`."""

    invocation: Context  # no option: typer fills it in
    source: Annotated[
        str | None,
        _option(
            "model",
            "A GGUF file, owner/repo:QUANT, a safetensors repo or folder, or an upstream's model.",
            None,
            "-m",
        ),
    ] = None
    threads: Annotated[int | None, _option("threads", "CPU threads. Default: one a core.")] = None
    context: Annotated[
        int | None, _option("context", "Tokens for a prompt and its reply. Default: up to 32,768.")
    ] = None
    gpu_layers: Annotated[int, _option("gpu-layers", "Layers on the GPU, if any; -1 is all.")] = -1
    engine: Annotated[str | None, _option("engine", "llama.cpp (if it can) or transformers.")] = (
        None
    )
    cache_type: Annotated[
        str | None,
        _option("cache-type", "Of keys and values. Default: f16; q8_0 takes half.", "TYPE"),
    ] = None
    cache_ram: Annotated[
        int, _option("cache-ram", "Memory for checkpoints and swapped conversations.", "MIB")
    ] = DEFAULT_CACHE_RAM
    drafts: Annotated[
        bool,
        Option(envvar="LOGITSMITH_DRAFTS", help="Guess tokens ahead, where that is faster."),
    ] = True
    upstream: Annotated[
        str | None, _option("upstream", "Let this server write: Ollama, vLLM or the like.", "URL")
    ] = None
    upstream_key: Annotated[
        str | None, _option("upstream-key", "That server's API key.", "KEY")
    ] = None
    upstream_timeout: Annotated[
        float | None, _option("upstream-timeout", "The longest silence. Default: 300.", "SECONDS")
    ] = None
    upstream_method: Annotated[
        str | None,
        _option("upstream-method", "How a match is mended. Default: tried.", "rewind|redraw|retry"),
    ] = None
    upstream_header: Annotated[
        list[str] | None,
        _option("upstream-header", "A further header, such as Azure's api-key.", "NAME=VALUE"),
    ] = None
    vocab: Annotated[
        str | None, _option("vocab", "The upstream's tokenizer, for rules on tokens.", "NAME")
    ] = None

    def backend(
        self, parallel: int | None, limits: "Limits | None" = None, *, is_server: bool = False
    ) -> "LocalBackend | RemoteBackend":
        """Loads the model, or connects to the upstream. With None, `parallel` is its default.

        One that `is_server` starts though its upstream is not there yet.
        """
        self.check()
        if self.upstream is not None:
            return self._connect(self.upstream, parallel, limits, is_server)
        from logitsmith.backends.local.backend import LocalBackend

        sizes = {name: getattr(self, name) for name in ("context", *_FOR_ENGINE)}
        return LocalBackend.load(cast(str, self.source), Resources(parallel, **sizes))

    def check(self) -> None:
        """Refuses flags that would have no effect. A variable may be meant for other commands."""
        if self.source is None and self.upstream is None:
            raise RequestError("Name a model with --model, or a server with --upstream.")
        if self.upstream is not None and self.invocation.params.get("repeatable"):
            raise RequestError(
                "--repeatable is not for --upstream, which keeps its own caches and batches. "
                "Leave it out, and unset LOGITSMITH_REPEATABLE."
            )
        unusable = _FOR_UPSTREAM if self.upstream is None else _FOR_ENGINE
        for name in unusable:
            value = getattr(self, name)
            origin = self.invocation.get_parameter_source(name)
            if value != getattr(ModelOptions, name) and origin and origin.name == "COMMANDLINE":
                flag = ("--no-" if value is False else "--") + name.replace("_", "-")
                if self.upstream is None:
                    raise RequestError(f"{flag} is for --upstream. Leave it out.")
                raise RequestError(f"{flag} is not for --upstream. Set it in that server.")

    def _connect(
        self, url: str, parallel: int | None, limits: "Limits | None", is_server: bool
    ) -> "RemoteBackend":
        with needs_extra("proxy", "--upstream"):
            from logitsmith.backends.remote.backend import RemoteBackend
            from logitsmith.backends.remote.job import Budget
        from logitsmith.vocab import loading

        given: dict[str, Any] = {
            "key": self.upstream_key,
            "timeout": self.upstream_timeout,
            "method": self.upstream_method,
            "headers": _headers(self.upstream_header or []),
            "outlives_upstream": is_server,
            "parallel": parallel,
            "context": self.context,
            "vocabulary": None if self.vocab is None else loading.load(self.vocab),
            "budget": limits and Budget(limits.upstream_tokens, limits.upstream_requests),
        }
        return RemoteBackend(url, self.source, **{k: v for k, v in given.items() if v is not None})


def _headers(settings: list[str]) -> dict[str, str]:
    """The message quotes no setting, since it may hold a key."""
    headers = {}
    for setting in settings:
        name, equals, value = setting.partition("=")
        if not equals:
            raise RequestError("Give each --upstream-header as NAME=VALUE.")
        headers[name.strip()] = value
    return headers


Repeatable = Annotated[
    bool, _option("repeatable", "Make a seed repeat exactly: use no earlier cache, share no batch.")
]
