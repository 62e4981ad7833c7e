"""Imports the detectors that `--detector` names."""

import sys
from collections.abc import Iterable
from importlib import import_module
from pathlib import Path

from logitsmith.checking.detectors.own import Detector
from logitsmith.errors import RequestError, blame, quote


def register_detectors(settings: Iterable[str] | None) -> None:
    """Lets rules name them. A module is looked for in the current folder too, after the others."""
    by_name: dict[str, Detector] = {}
    for setting in settings or ():
        with blame("--detector"):
            detector = _imported(setting)
            if by_name.setdefault(detector.name, detector) != detector:
                raise RequestError(f"two are called {quote(detector.name)}. Rename one.")
        detector.register()


def _imported(setting: str) -> Detector:
    module_name, _, name = setting.partition(":")
    if not (name.isidentifier() and all(part.isidentifier() for part in module_name.split("."))):
        raise RequestError(
            f"give it as MODULE:NAME, such as guard:advice for the variable advice in guard.py, "
            f"not {quote(setting)}."
        )
    if str(Path.cwd()) not in sys.path:
        sys.path.append(str(Path.cwd()))
    try:
        module = import_module(module_name)
    except Exception as error:
        cause = f"{type(error).__name__}: {error}"
        advice = "Run this from its folder, or set PYTHONPATH."
        is_missing = isinstance(error, ModuleNotFoundError) and error.name == module_name
        raise RequestError(
            f"{module_name} cannot be imported ({cause}). {advice if is_missing else 'Correct it.'}"
        ) from error
    found = getattr(module, name, None)
    if not isinstance(found, Detector):
        raise RequestError(
            f"{module_name} has no Detector called {name}. Write {name} = logitsmith.Detector(...)."
        )
    return found
