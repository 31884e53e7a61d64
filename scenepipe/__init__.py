"""Turns labelled images into a measured, usable image classifier.

Exports load on first use, so a stage depends only on the modules that it imports by name.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from scenepipe.core.errors import PictureError, ScenepipeError
    from scenepipe.inference.classifier import Classifier
    from scenepipe.inference.prediction import Prediction

__version__ = "0.3.0"
__all__ = ["Classifier", "PictureError", "Prediction", "ScenepipeError"]


def __getattr__(name: str) -> Any:
    if name not in __all__:
        raise AttributeError(f"module 'scenepipe' has no attribute {name!r}")
    module = "core.errors" if name.endswith("Error") else "inference.classifier"
    return getattr(import_module(f"scenepipe.{module}"), name)
