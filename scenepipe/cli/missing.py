"""Says what to install when a command needs more than this install has."""

from collections.abc import Iterator
from contextlib import contextmanager

from scenepipe.core.errors import ScenepipeError


@contextmanager
def naming_what_to_install() -> Iterator[None]:
    try:
        yield
    except ModuleNotFoundError as error:
        if error.name == "cv2":
            raise ScenepipeError(
                "This needs OpenCV, which is not installed. Run `pip install "
                "opencv-python-headless`, or `pip install '.[video]'` in the bundle's folder."
            ) from None
        raise ScenepipeError(
            f"This command needs {error.name}, which is not installed. A bundle has only predict, "
            "explain and serve. For the rest, run `pip install` on scenepipe's wheel, git URL or "
            "clone, or `pip install -r requirements.txt` in a project."
        ) from None
