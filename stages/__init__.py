"""One script for each stage of dvc.yaml. Run one with `python -m stages.NAME`."""

import json
import sys
from importlib.util import find_spec
from pathlib import Path

ROOT = Path(__file__).parents[1]


def require_pinned_release() -> None:
    """DVC takes requirements.txt for the code that a stage runs, so no other release may run."""
    record = ROOT / ".scenepipe.json"
    pinned = json.loads(record.read_bytes())["release"] if record.exists() else None
    try:
        from scenepipe import __version__ as installed
    except ImportError:
        found = "has none"
    else:
        if pinned not in (None, installed):
            found = f"has {installed}"
        elif not find_spec("scenepipe.project"):
            found = "has only a bundle, which cannot train"
        else:
            return
    sys.exit(
        f"Error: This project needs scenepipe {pinned or 'installed'}, and {sys.executable} "
        f"{found}. In {ROOT}, run:\n\n    python -m pip install -r requirements.txt\n\n"
        "To move the project to a later release instead, run `scenepipe upgrade`."
    )


require_pinned_release()

# `python -m` runs this before the stage's imports. A program that imports a stage keeps its Ctrl-C.
if sys.argv[0] == "-m":
    from scenepipe.core.interrupts import exit_on_interrupt

    exit_on_interrupt()
    from scenepipe.core.stage import set_up_process

    set_up_process()
