"""Versions a copy of a user's images, without giving DVC the original.

`dvc exp run` records the hash of a changed original without copying it, after which `dvc update`
finds nothing to do. So build_annotations depends on the import's .dvc file, and undoes that.
"""

import filecmp
import json
import subprocess
import sys
from contextlib import suppress
from pathlib import Path

from scenepipe.core.errors import ScenepipeError
from scenepipe.core.files import write_bytes
from scenepipe.core.params import load_params, read_yaml
from scenepipe.images.params import SourceParams
from scenepipe.images.source import open_source

SOURCE_DEP = b'"${data.source}",'


def run_dvc(root: Path, *arguments: str | Path) -> None:
    if subprocess.run([sys.executable, "-m", "dvc", *arguments], cwd=root).returncode:
        raise ScenepipeError(f"`dvc {arguments[0]}` failed, for the reason that it gives above.")


def import_copy(root: Path, original: Path, copy: Path) -> None:
    """After `dvc add`, `dvc exp apply` would overwrite the original. An import only reads it."""
    (root / copy).parent.mkdir(parents=True, exist_ok=True)
    run_dvc(root, "import-url", "--force", original, copy)


def _pointer(root: Path) -> Path | None:
    """The .dvc file of data.source, if that is an import."""
    pointer = root / f"{load_params(root, 'data', SourceParams).source}.dvc"
    return pointer if pointer.is_file() and "deps" in (read_yaml(pointer) or {}) else None


def depend_on_import(root: Path) -> list[str]:
    """DVC refuses a .dvc file as a dependency, but not a link to one. Returns the link's name."""
    pointer = _pointer(root)
    if not pointer or not pointer.is_relative_to(root):
        return []
    link = pointer.with_suffix(".dvc-link")
    with suppress(OSError):  # It is there already, or Windows allows no links.
        link.symlink_to(pointer.name)
    if not link.exists():
        return []
    name, graph = link.relative_to(root).as_posix(), (root / "dvc.yaml").read_bytes()
    if link.name.encode() not in graph:
        dep = f" {json.dumps(name, ensure_ascii=False)},".encode()
        write_bytes(root / "dvc.yaml", graph.replace(SOURCE_DEP, SOURCE_DEP + dep, 1))
    return [name]


def keep_import_updatable(root: Path) -> None:
    """If the original differs from the copy, record the copy's hash as the one last imported."""
    pointer = _pointer(root)
    if not pointer:
        return
    recorded = read_yaml(pointer)
    dep, out = recorded["deps"][0], recorded["outs"][0]
    original, copy = pointer.parent / dep["path"], pointer.parent / out["path"]
    if dep.get("md5") == out.get("md5") or not original.exists() or _same_files(original, copy):
        return
    from dvc.dvcfile import SingleStageFile
    from dvc.repo import Repo

    with Repo(str(root)) as repo:
        stage = SingleStageFile(repo, str(pointer.absolute())).stage
        stage.deps[0].hash_info, stage.deps[0].meta = stage.outs[0].hash_info, stage.outs[0].meta
        stage.md5 = stage.compute_md5()
        stage.dump()
    print(
        f"{original} has changed, and this run uses the earlier copy. To bring in the change, run "
        f"`dvc update` on {pointer}."
    )


def _same_files(original: Path, copy: Path) -> bool:
    """The hashes also differ if the original has hidden files, which DVC ignores in the copy."""
    if not original.is_dir():
        return filecmp.cmp(original, copy, shallow=False)
    names = open_source(original).files
    _, different, unreadable = filecmp.cmpfiles(original, copy, names, shallow=False)
    return not different and not unreadable and names == open_source(copy).files
