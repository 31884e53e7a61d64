"""Starts the `scenepipe` command."""

from scenepipe.core.interrupts import exit_on_interrupt


def main() -> None:
    exit_on_interrupt()  # Before the imports, which take long enough to be interrupted.
    from scenepipe.cli.commands import app
    from scenepipe.core.errors import ScenepipeError, plain_errors

    with plain_errors():
        try:
            app()
        except ModuleNotFoundError as error:
            raise ScenepipeError(_what_to_install(error.name)) from None


def _what_to_install(module: str | None) -> str:
    if module == "cv2":
        return (
            "This needs OpenCV, which is not installed. Run `pip install "
            "opencv-python-headless`, or `pip install '.[video]'` in the bundle's folder."
        )
    return (
        f"This command needs {module}, which is not installed. A bundle has only predict, "
        "explain and serve. For the rest, run `pip install` on scenepipe's wheel, git URL or "
        "clone, or `pip install -r requirements.txt` in a project."
    )
