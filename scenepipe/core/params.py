"""Reads params.yaml. Each section's model lives beside the code that uses it."""

from difflib import get_close_matches
from pathlib import Path
from typing import Any

import yaml
from pydantic import BaseModel, ConfigDict, ValidationError

from scenepipe.core.errors import ScenepipeError
from scenepipe.core.paths import PARAMS

SECTIONS = ("device", "data", "split", "model", "train", "cross_validate", "distributed", "cache")


class Section(BaseModel):
    """A section without defaults or unknown keys."""

    model_config = ConfigDict(extra="forbid", frozen=True, allow_inf_nan=False)


def read_yaml(path: Path) -> Any:
    return parse_yaml(path.read_bytes(), str(path))


def parse_yaml(text: bytes, name: str) -> Any:
    """Every value stays text, for pydantic to give it its type.

    So `1e-06` is a number, as it is for DVC, and a name such as `no` or `001` stays itself.
    """
    try:
        return yaml.load(text, yaml.BaseLoader)
    except yaml.YAMLError as error:
        raise ScenepipeError(f"{name} is not valid YAML: {error}") from None


def load_params[T: BaseModel](root: Path, section: str, kind: type[T]) -> T:
    if not (root / PARAMS).exists():
        raise ScenepipeError("Run this in a project's folder, beside its params.yaml.")
    return parse_section(read_yaml(root / PARAMS), section, kind)


def parse_section[T: BaseModel](params: Any, section: str, kind: type[T]) -> T:
    """Other sections may belong to the user's own stages, so only this one is checked."""
    if not isinstance(params, dict):
        raise ScenepipeError(f"params.yaml must hold the sections {', '.join(SECTIONS)}.")
    if section not in params:
        close = get_close_matches(section, params.keys() - set(SECTIONS), n=1, cutoff=0.75)
        hint = f" Is {close[0]} a misspelling of it?" if close else ""
        raise ScenepipeError(f"params.yaml: {section} is missing.{hint}")
    try:
        return kind.model_validate(params[section])
    except ValidationError as error:
        raise ScenepipeError(f"params.yaml: {_explain(section, kind, error)}") from None


def unknown_param(key: str, known: list[str]) -> str:
    close = get_close_matches(key, known, n=1, cutoff=0.75)
    return f"{key} is not a parameter." + (f" Did you mean {close[0]}?" if close else "")


def _explain(section: str, kind: Any, error: ValidationError) -> str:
    sentences = []
    rules: dict[tuple[str, str], list[str]] = {}
    for problem in error.errors():
        # A location ends in the names of a union's members, which mean nothing to a user.
        key, model, known = section, kind, []
        for part in problem["loc"]:
            if not hasattr(model, "model_fields"):
                break
            known = [f"{key}.{name}" for name in model.model_fields]
            key, field = f"{key}.{part}", model.model_fields.get(part)
            model = field and field.annotation
        if problem["type"] == "extra_forbidden":
            sentences.append(unknown_param(key, known))
        elif problem["type"] == "missing":
            sentences.append(f"{key} is missing.")
        elif problem["type"] == "value_error":
            sentences.append(str(problem["ctx"]["error"]))
        else:
            rule = problem["msg"].removeprefix("Input should be ").partition(", unable to")[0]
            rules.setdefault((key, str(problem["input"]) or "empty"), []).append(rule)
    for (key, value), accepted in rules.items():
        sentences.append(f"{key} is {value}, but should be {', or '.join(accepted)}.")
    return " ".join(sentences)
