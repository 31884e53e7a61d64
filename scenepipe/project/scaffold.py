"""Makes a project: in a folder of its own, or beside other work in a git repository."""

import posixpath
import shutil
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path

from scenepipe.core import paths
from scenepipe.core.errors import ScenepipeError, printable, some
from scenepipe.data.dvc_view import Obstacle, Unhashable, is_utf8, unhashable
from scenepipe.images.source import open_source
from scenepipe.project.editing import dump_keys, load_keys, set_params, with_params
from scenepipe.project.git import Git, append_lines, ignore_pattern, ignore_source
from scenepipe.project.importing import depend_on_import, import_copy
from scenepipe.project.release import RECORD, Files, Record, project_files

PARAMS = paths.PARAMS.as_posix()
DVC_CONFIG = ".dvc/config"
# A folder that holds only these counts as empty.
ALLOWED_IN_EMPTY = (".git", ".DS_Store", ".ipynb_checkpoints", paths.CUSTOM.name)


def create_project(
    directory: Path,
    data: Path | None,
    copy: bool = False,
    params: Mapping[str, object] | None = None,
) -> None:
    """The project reads `data` where it is or, with `copy`, a copy that DVC versions."""
    if copy and not data:
        raise ScenepipeError("--copy needs --data, the folder or zip to copy.")
    root, data = directory.resolve(), data and data.resolve()
    if (root / RECORD).exists():
        raise ScenepipeError(f"{directory} is a project already.")
    repository = _repository(root)
    shared = root.is_file() or any(path.name not in ALLOWED_IN_EMPTY for path in root.glob("*"))
    if shared and (root.is_file() or not repository):
        raise ScenepipeError(
            f"{directory} is not empty, and no folder of a git repository. Choose a new or empty "
            "folder, or run `git init` there first."
        )
    obstacles = _check_data(data, root, copy) if data else []

    changes = {"data.source": paths.SAMPLE.as_posix(), **(params or {})}
    if data:
        source = data.relative_to(root) if data.is_relative_to(root) else data
        changes["data.source"] = source.as_posix()
    files = project_files(changes["data.source"] == paths.SAMPLE.as_posix(), shared)
    files[RECORD] = Record.of(files, shared).encode()
    files[PARAMS] = with_params(files[PARAMS], changes)
    folders = (f for f in (root, *root.parents) if repository and f.is_relative_to(repository))
    if in_dvc := any((folder / ".dvc").is_dir() for folder in folders):
        del files[DVC_CONFIG]  # A second .dvc folder would hide the stages from the first.
    if shared:
        files = _joined_with_existing(root, files)
    elif (root / paths.CUSTOM).exists():
        files[paths.CUSTOM.name] = (root / paths.CUSTOM).read_bytes()

    with _undone_on_failure(root, [*files, ".dvcignore"]):
        for name, content in files.items():
            (root / name).parent.mkdir(parents=True, exist_ok=True)
            (root / name).write_bytes(content)
        (root / paths.RAW).mkdir(exist_ok=True)
        git, names = Git(root), list(files)
        if not repository:
            git.run("init")
        elif in_dvc:
            _check_graph(root)
        if data and (copy or obstacles):
            # Both ignore files would hide the .dvc file of a name that starts with a dot.
            place = paths.RAW / (data.name.lstrip(".") or "images")
            names += _copy(root, data, place) if copy else _link(root, data, place, obstacles)
            set_params(root / PARAMS, {"data.source": place.as_posix()})
        ignore_source(root)
        _commit(git, names + depend_on_import(root))


def _repository(root: Path) -> Path | None:
    """The top of the git repository that would hold the project's files."""
    git = Git(next(folder for folder in (root, *root.parents) if folder.is_dir()))
    top = git.locate("--show-toplevel")
    return None if top and top != root and git.ignores(root / "dvc.yaml") else top


def stage_outputs(dvc_yaml: bytes, names: Iterable[str] = ()) -> list[str]:
    """Of these stages, or of all."""
    stages = load_keys("dvc.yaml", dvc_yaml)["stages"]
    lists = (
        stages[n].get(key, ()) for n in names or stages for key in ("outs", "metrics", "plots")
    )
    return [out if isinstance(out, str) else next(iter(out)) for outs in lists for out in outs]


def _joined_with_existing(root: Path, files: Files) -> Files:
    """Add to the lists and settings that are there. Nothing of the user's is replaced."""
    joined, outputs = {}, stage_outputs(files["dvc.yaml"])
    # DVC would delete an output, and git would ignore what lies in these folders.
    folders = {posixpath.dirname(name) for name in outputs if name.startswith("data/0")}
    taken = [name for name in (*sorted(folders), "data/labels", *outputs) if (root / name).exists()]
    for name, new in files.items():
        if not (root / name).exists():
            joined[name] = new
        elif name in (".gitignore", "requirements.txt", PARAMS, "dvc.yaml"):
            own = (root / name).read_bytes()
            joined[name] = own + (b"\n" if own.endswith(b"\n") else b"\n\n") + new
            if name.endswith(".yaml"):
                keys = load_keys(name, own)
                taken += [f"{key} in {name}" for key in _add_keys(name, keys, load_keys(name, new))]
                joined[name] = dump_keys(keys) if name == "dvc.yaml" else joined[name]
        else:
            taken.append(name)
    if taken:
        raise ScenepipeError(
            f"{root} already has {some(taken)}, which a project needs for itself. Give the project "
            "a folder of its own in this repository: `scenepipe init vision`."
        )
    return joined


def _add_keys(name: str, own: dict, new: dict) -> Iterator[str]:
    """Yields the names that both have. Sections of dvc.yaml are shared, and params' are not."""
    for key, value in new.items():
        if key not in own:
            own[key] = value
        elif name == "dvc.yaml" and isinstance(own[key], list) and isinstance(value, list):
            own[key].extend(value)
        elif name == "dvc.yaml" and isinstance(own[key], dict) and isinstance(value, dict):
            yield from _add_keys(key, own[key], value)
        else:
            yield key


def _check_graph(root: Path) -> None:
    from dvc.exceptions import DvcException
    from dvc.repo import Repo

    try:
        with Repo(str(root)) as repo:
            repo.index.check_graph()
    except DvcException as error:
        raise ScenepipeError(
            f"DVC cannot add the stages in {root} to this repository's. Choose another folder, or "
            f"mend this first: {error}"
        ) from None


@contextmanager
def _undone_on_failure(root: Path, names: Iterable[str]) -> Iterator[None]:
    """Half a project would refuse a second try."""
    files = [root / name for name in names]
    before = {path: path.read_bytes() for path in files if path.exists()}
    places = {*files, *(folder for path in files for folder in path.parents), root / paths.RAW}
    created = [path for path in (*places, root / ".git") if not path.exists()]
    try:
        yield
    except BaseException:
        for path, content in before.items():
            path.write_bytes(content)
        for path in created:
            if path.is_dir():
                shutil.rmtree(path, ignore_errors=True)
            elif path.exists():
                path.unlink()
        raise


def _check_data(data: Path, root: Path, copy: bool) -> list[Unhashable]:
    """The files in DVC's way that the project can hide from it. Any other stops here."""
    open_source(data)
    if root.is_relative_to(data):
        raise ScenepipeError(f"{root} lies inside the data. Choose a folder beside it.")
    if not is_utf8(str(data)):
        raise ScenepipeError(f"{printable(str(data))} has {Obstacle.BAD_NAME}. Rename it for DVC.")
    obstacles = list(unhashable(data)) if data.is_dir() else []
    # Hiding a badly named image would lose it, and a copy is made of all that is there.
    if fatal := [file for file in obstacles if copy or file.obstacle is Obstacle.BAD_NAME]:
        raise ScenepipeError(
            f"DVC cannot read all of {data}: {_listed(fatal)}. Rename a file with such a name, "
            "and move or delete any other. Or give a zip of the images."
        )
    return obstacles


def _listed(files: list[Unhashable]) -> str:
    return some(f"{file.path} ({file.obstacle})" for file in files)


def _copy(root: Path, data: Path, place: Path) -> list[str]:
    """Returns the files for git, as does `_link`."""
    import_copy(root, data, place)
    print(
        f"{place.as_posix()} is a copy of {data}. Make changes in the original, then run "
        f"`dvc update` on {place.as_posix()}.dvc."
    )
    return [f"{place.as_posix()}.dvc"]


def _link(root: Path, data: Path, place: Path, obstacles: list[Unhashable]) -> list[str]:
    """.dvcignore applies only inside the project, so reach the images through a link there."""
    (root / place).symlink_to(data, target_is_directory=True)
    patterns = (ignore_pattern(place / file.path) for file in obstacles)
    append_lines(root / ".dvcignore", "# DVC cannot read these.", *patterns)
    print(
        f"DVC cannot read {_listed(obstacles)}. So data.source is a link to {data}, and the "
        "project's .dvcignore lists what DVC must pass over."
    )
    return [place.as_posix(), ".dvcignore"]  # Queued experiments need the link.


def _commit(git: Git, names: list[str]) -> None:
    """`dvc exp run` needs a first commit, and a name to make its own commits under."""
    if git.attempt("var", "GIT_COMMITTER_IDENT") is None:
        git.run("config", "user.name", "scenepipe")
        git.run("config", "user.email", "scenepipe.localhost")
        print("git has no name and address for you, so this project commits as `scenepipe`.")
    git.stage(*names)
    if git.has_commit():
        print("The project's files are staged in your repository. Look them over, and commit.")
    else:
        git.run("commit", "--message", "Start a scenepipe project", "--", *names)
