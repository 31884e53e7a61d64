"""Makes the Intel photos data.source: `python -m scenepipe.project.intel URL ZIP COPY`."""

import shutil
import sys
import zipfile
import zlib
from http.client import HTTPException
from pathlib import Path
from typing import IO
from urllib.request import urlopen

from tqdm import tqdm

from scenepipe.core.errors import ScenepipeError, plain_errors
from scenepipe.core.files import replacing
from scenepipe.core.paths import PARAMS
from scenepipe.project.editing import set_params
from scenepipe.project.importing import import_copy, run_dvc

PAGE = "https://www.kaggle.com/datasets/puneet6060/intel-image-classification"


def _is_whole_zip(file: Path | IO[bytes]) -> bool:
    try:
        with zipfile.ZipFile(file) as archive:
            return bool(archive.namelist()) and archive.testzip() is None
    except zipfile.BadZipFile, zlib.error, EOFError:
        return False


def download(url: str, target: Path) -> None:
    by_hand = f"Download the archive from {PAGE}, save it as {target} and run `make intel` again."
    if target.exists():
        if not _is_whole_zip(target):
            raise ScenepipeError(f"{target} is not a whole zip. {by_hand}")
        print(f"Using {target}, which is already there.")
        return
    try:
        with urlopen(url, timeout=60) as response, replacing(target, "w+b") as file:
            with tqdm.wrapattr(response, "read", response.length, desc="Downloading") as stream:
                shutil.copyfileobj(stream, file)
            if not _is_whole_zip(file):
                raise ValueError("what arrived is not a whole zip")
    except (OSError, HTTPException, ValueError) as error:
        raise ScenepipeError(f"The download from {url} failed: {error}. {by_hand}") from None


def main(url: str, original: Path, copy: Path) -> None:
    download(url, original)
    if Path(f"{original}.dvc").exists():
        run_dvc(Path(), "remove", f"{original}.dvc")  # Undoes `dvc add`, and leaves the zip.
    import_copy(Path(), original, copy)
    set_params(PARAMS, {"data.source": copy.as_posix()})
    print(f"data.source is now {copy.as_posix()}, which is DVC's copy of {original.as_posix()}.")


if __name__ == "__main__":
    with plain_errors():
        main(sys.argv[1], Path(sys.argv[2]), Path(sys.argv[3]))
