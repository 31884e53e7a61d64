"""Finds the project and its release, and carries a plan out as one staged change."""

import re
import shutil
from contextlib import suppress
from pathlib import Path

from pydantic import ValidationError

from scenepipe import __version__
from scenepipe.core import paths
from scenepipe.core.errors import ScenepipeError, some
from scenepipe.core.files import write_bytes
from scenepipe.core.params import read_yaml
from scenepipe.project.git import Git
from scenepipe.project.release import PACKAGE, RECORD, Record, clone_manifest, release_files
from scenepipe.project.upgrade.plan import UNMERGED, Plan, make_plan

# The record that a project of the first release would have, had that release written one.
FIRST_RECORD = Path(__file__).with_name("first_release.json")


def upgrade_project(start: Path) -> Plan:
    root = _find_root(start)
    plan = make_plan(root, _read_record(root), release_files())
    if plan.changes:
        _check_that_git_can_undo(plan)
        _carry_out(plan)
    plan.notes += _data_at_risk(root)
    plan.tasks += [
        f"Your {name} could not be merged, and is as you left it. Bring in the changes of "
        f"{name}{UNMERGED}, then delete that file."
        for name in plan.release
        if (root / f"{name}{UNMERGED}").exists()
    ]
    return plan


def _find_root(start: Path) -> Path:
    for folder in (start.resolve(), *start.resolve().parents):
        if clone_manifest(folder):
            raise ScenepipeError(f"{folder} is a clone of scenepipe. Upgrade it with `git pull`.")
        if (folder / "dvc.yaml").is_file() and (folder / PACKAGE.name).is_dir():
            return folder
    raise ScenepipeError(
        f"{start} is not in a project. Run this in a folder that `scenepipe init` made."
    )


def _read_record(root: Path) -> Record:
    path = root / RECORD
    if not path.exists():
        record = Record.model_validate_json(FIRST_RECORD.read_bytes())
        if f'"{record.release}"'.encode() in (root / PACKAGE.name / "__init__.py").read_bytes():
            return record
        raise ScenepipeError(f"{path} is missing. Bring it back with git: it names the release.")
    try:
        record = Record.model_validate_json(path.read_bytes())
    except ValidationError:
        raise ScenepipeError(
            f"{path} is damaged, or was written by a later release than {__version__}. "
            "Install the latest scenepipe, or bring the file back with git."
        ) from None
    if _numbers(record.release) > _numbers(__version__):
        raise ScenepipeError(
            f"This project has release {record.release}, and the installed scenepipe is the older "
            f"{__version__}. Install a later one; to go back, revert the upgrade with git."
        )
    for name in record.blobs:
        if Path(name).anchor or ".." in Path(name).parts:
            raise ScenepipeError(f"{path} lists {name}, outside the project. Restore it with git.")
    return record


def _numbers(release: str) -> list[int]:
    return [int(number) for number in re.findall(r"\d+", release)[:3]]


def _check_that_git_can_undo(plan: Plan) -> None:
    git = Git(plan.root)
    if git.attempt("rev-parse", "--verify", "HEAD") is None:
        raise ScenepipeError(
            f"{plan.root} has no git commit to go back to. "
            "Run `git init`, `git add --all` and `git commit` first."
        )
    # Undoing the upgrade would take these changes with it.
    if changed := [entry[3:] for entry in git.paths("status", "-uno", "--no-renames")]:
        raise ScenepipeError(
            f"There are uncommitted changes in {some(changed)}. Run `git commit --all` first, so "
            "that git can undo the upgrade and nothing else."
        )
    present = {name for name in plan.changes if (plan.root / name).exists()}
    if untracked := sorted(present - set(git.paths("ls-files"))):
        raise ScenepipeError(
            f"The upgrade changes {some(untracked)}, which git could not bring back. "
            "Commit with `git add --force` first, or rename what is your own."
        )


def _carry_out(plan: Plan) -> None:
    """All of it or, after a full disk or Ctrl-C, none."""
    before = {name: plan.current(name) for name in plan.changes}
    try:
        _write(plan.root, plan.changes)
        # Staged, so that `git reset --hard` removes the new files too.
        Git(plan.root).run("update-index", "--add", "--remove", "--", *plan.changes)
    except BaseException:
        _write(plan.root, before)
        raise


def _write(root: Path, files: dict[str, bytes | None]) -> None:
    # Removals go first, which frees space and names for the rest.
    for path in (root / name for name, data in files.items() if data is None):
        if path.is_file():
            path.unlink()
            # Python would still import a folder that held nothing but its compiled files.
            shutil.rmtree(path.parent / "__pycache__", ignore_errors=True)
            with suppress(OSError):
                path.parent.rmdir()
    for name, data in files.items():
        if data is not None:
            write_bytes(root / name, data)


def _data_at_risk(root: Path) -> list[str]:
    """An import names its original under `deps`. What was given to `dvc add` has none."""
    pointers = sorted((root / paths.RAW).glob("*.dvc"))
    return [
        f"{(paths.RAW / pointer.stem).as_posix()} was given to `dvc add`, so `dvc exp apply` "
        "undoes any edit to it. docs/projects.md shows how to keep the original safe."
        for pointer in pointers
        if "deps" not in (read_yaml(pointer) or {})
    ]
