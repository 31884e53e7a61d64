"""The libraries of a bundle, at the versions that are installed here and so give these answers."""

from collections.abc import Iterable
from importlib.metadata import PackageNotFoundError, distribution

from packaging.requirements import Requirement
from packaging.utils import canonicalize_name

from scenepipe.core.errors import ScenepipeError

# tests/cli/test_bundle.py holds this list to what the bundle's files import.
LIBRARIES = (
    "fastapi",
    "imagecodecs",
    "jinja2",
    "joblib",
    "numpy",
    "onnxruntime",
    "packaging",
    "pillow",
    "pillow-heif",
    "platformdirs",
    "pydantic",
    "pydicom",
    "python-multipart",
    "starlette",
    "tifffile",
    "tqdm",
    "typer",
    "uvicorn",
)
VIDEO = ("opencv-python-headless",)  # It would add almost half to the size of the rest.


def pinned(libraries: Iterable[str]) -> list[str]:
    """With all that they require in turn."""
    versions: dict[str, str] = {}
    pending = list(libraries)
    while pending:
        if (name := canonicalize_name(pending.pop())) in versions:
            continue
        try:
            library = distribution(name)
        except PackageNotFoundError:
            raise ScenepipeError(
                f"A bundle pins the versions that are installed here, and {name} is not. "
                f"Run `pip install {name}`."
            ) from None
        versions[name] = library.version.partition("+")[0]  # No index has a local build.
        for needed in map(Requirement, library.requires or ()):
            if not needed.marker or needed.marker.evaluate({"extra": ""}):
                pending.append(needed.name)
    return [f"{name}=={version}" for name, version in sorted(versions.items())]
