"""Turns labelled images into a measured, usable image classifier.

Exports load on first use, so a stage depends only on the modules that it imports by name.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from scenepipe.api import Run, evaluate, fit
    from scenepipe.core.errors import PictureError, ScenepipeError
    from scenepipe.inference.classifier import Classifier
    from scenepipe.inference.prediction import Prediction

__version__ = "0.3.0"
__all__ = ["Classifier", "PictureError", "Prediction", "Run", "ScenepipeError", "evaluate", "fit"]
_MODULES = {
    "api": ("Run", "evaluate", "fit"),
    "core.errors": ("PictureError", "ScenepipeError"),
    "inference.classifier": ("Classifier", "Prediction"),
}


def __getattr__(name: str) -> Any:
    from scenepipe.core.interrupts import interrupting_between_imports, restoring_environment

    for module, names in _MODULES.items():
        if name in names:
            with interrupting_between_imports(), restoring_environment():
                return getattr(import_module(f"scenepipe.{module}"), name)
    raise AttributeError(f"module 'scenepipe' has no attribute {name!r}")


def __dir__() -> list[str]:
    return [*globals(), *__all__]
