"""The options that choose and size a model, for the commands that run one."""

from dataclasses import dataclass
from typing import TYPE_CHECKING, Annotated, Any

from typer import Option

from logitsmith.engines.engine import DEFAULT_CACHE_RAM, Resources

if TYPE_CHECKING:
    from logitsmith.backends.local.backend import LocalBackend


def _option(name: str, help: str, metavar: str | None = None, *others: str) -> Any:
    variable = f"LOGITSMITH_{name.upper().replace('-', '_')}"
    return Option(*others, f"--{name}", envvar=variable, help=help, metavar=metavar)


@dataclass(frozen=True)
class ModelOptions:
    """The arguments of `Model.load`, but for `parallel`."""

    source: Annotated[
        str,
        _option(
            "model", "A GGUF file, owner/repo:QUANT, or a safetensors repo or folder.", None, "-m"
        ),
    ]
    threads: Annotated[int | None, _option("threads", "CPU threads. Default: one a core.")] = None
    context: Annotated[
        int | None, _option("context", "Tokens for a prompt and its reply. Default: up to 4096.")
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

    def backend(self, parallel: int) -> "LocalBackend":
        from logitsmith.backends.local.backend import LocalBackend

        sizes = dict(vars(self))
        return LocalBackend.load(sizes.pop("source"), Resources(parallel, **sizes))


Repeatable = Annotated[
    bool, _option("repeatable", "Make a seed repeat exactly: use no earlier cache, share no batch.")
]
