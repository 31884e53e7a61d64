"""Decides what becomes of each file of a project. It writes nothing."""

import re
from dataclasses import dataclass, field
from pathlib import Path

from scenepipe import __version__
from scenepipe.core import paths
from scenepipe.core.errors import some
from scenepipe.project.git import Git
from scenepipe.project.release import RECORD, Files, Record, blob_id, read_as_git
from scenepipe.project.upgrade.merge_text import merge_text, successor
from scenepipe.project.upgrade.merge_yaml import Merged, merge_yaml

PARAMS, CORRECTIONS = paths.PARAMS.as_posix(), paths.CORRECTIONS.as_posix()
UNMERGED = f".{__version__}.new"  # Ends the name of the release's file, beside the user's own.


@dataclass
class Plan:
    root: Path
    old: Record
    release: Files
    changes: dict[str, bytes | None] = field(default_factory=dict)  # None removes the file.
    merged: list[str] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)  # What was done.
    tasks: list[str] = field(default_factory=list)  # What only the user can do.

    def current(self, name: str) -> bytes | None:
        path = self.root / name
        return read_as_git(path) if path.is_file() else None

    def outcome(self, name: str) -> bytes | None:
        return self.changes[name] if name in self.changes else self.current(name)

    def was_shipped(self, name: str, data: bytes) -> bool:
        return blob_id(data) == self.old.blobs.get(name)

    def original(self, name: str) -> bytes | None:
        """The file as the old release shipped it, unless a rewritten history has lost that."""
        if name in self.old.originals:
            return self.old.originals[name].encode()
        if name in self.old.blobs:
            return Git(self.root).attempt("cat-file", "blob", self.old.blobs[name])
        return None


def make_plan(root: Path, old: Record, release: Files) -> Plan:
    plan = Plan(root, old, release)
    for name, new in release.items():
        _update(plan, name, new)
    gone = sorted(old.blobs.keys() - release.keys())
    for name in gone:
        _retire(plan, name)
    _find_stale_uses(plan, gone)

    edited = [name for name, new in release.items() if plan.outcome(name) != new]
    if plan.changes or old.blobs != Record.of(release).blobs:
        plan.changes[RECORD] = Record.of(release, edited).encode()
    return plan


def _update(plan: Plan, name: str, new: bytes) -> None:
    mine = plan.current(name)
    if mine is None:
        # A project runs without its manual, so a page that the user deleted stays deleted.
        if not (name.startswith("docs/") and name in plan.old.blobs):
            plan.changes[name] = new
    elif mine == new or plan.was_shipped(name, new) or name == CORRECTIONS:
        return
    elif plan.was_shipped(name, mine) and name != PARAMS:  # Its changes are always reported.
        plan.changes[name] = new
    elif (merged := _merge(plan, name, mine, new)) is not None:
        plan.changes[name] = merged
        plan.merged.append(name)
    else:
        plan.changes[name + UNMERGED] = new


def _merge(plan: Plan, name: str, mine: bytes, new: bytes) -> bytes | None:
    base = plan.original(name)
    if base is None:
        return None
    if not name.endswith(".yaml"):
        return merge_text(name, base, mine, new)
    merged = merge_yaml(name, base, mine, new, complete=name == PARAMS)
    if name == PARAMS:
        plan.notes += _param_notes(merged)
    for key, value in merged.overruled.items():
        plan.notes.append(f"{name} keeps your {key}, where this release has {value}.")
    for key, value in merged.dropped.items():
        plan.notes.append(f"{name} no longer has {key}, which you had set to {value}.")
    return merged.text


def _param_notes(merged: Merged) -> list[str]:
    notes = [f"New params: {', '.join(merged.added)}."] if merged.added else []
    for key, (before, after) in merged.new_defaults.items():
        notes.append(f"{key} had the old default, {before}, and now has the new one, {after}.")
    return notes


def _retire(plan: Plan, name: str) -> None:
    """Remove a file that the release no longer has. An edit follows it to its new place."""
    mine = plan.current(name)
    if mine is None:
        return
    if plan.was_shipped(name, mine):
        plan.changes[name] = None
        return
    base = plan.original(name)
    newcomers = {new: data for new, data in plan.release.items() if new not in plan.old.blobs}
    moved_to = successor(base, newcomers) if base else None
    if base and moved_to and (target := plan.changes.get(moved_to)):
        merged = merge_text(name, base, mine, target)
        if merged is not None:
            plan.changes |= {name: None, moved_to: merged}
            plan.merged.append(name)
            plan.notes.append(f"{name} is now {moved_to}, with your edits.")
            return
    advice = f"Make your edits again in {moved_to}" if moved_to else "Move what you still need"
    plan.tasks.append(f"You edited {name}, which is no longer used. {advice}, then delete it.")


def _find_stale_uses(plan: Plan, gone: list[str]) -> None:
    """The user's own stages and scripts may name code that has moved."""
    code = [name for name in gone if name.endswith(".py")]
    modules = [name.removesuffix(".py").replace("/", ".") for name in code]
    if not modules:
        return
    mention = re.compile(rf"\b(?:{'|'.join(map(re.escape, code + modules))})\b")
    own = Git(plan.root).paths("ls-files", "--cached", "--others", "--exclude-standard", "*.py")
    for name in sorted({"dvc.yaml", *own, *plan.changes} - set(gone)):
        data = plan.outcome(name)
        if not name.endswith((".py", ".yaml")) or not data or data == plan.release.get(name):
            continue
        if used := sorted(set(mention.findall(data.decode(errors="replace")))):
            plan.tasks.append(
                f"{name} names {some(used, 3)}, which this release has moved or removed. "
                "docs/architecture.md shows where the code is now."
            )
