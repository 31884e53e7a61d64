import os
import sys
from pathlib import Path

import pytest
import torch
from hypothesis import settings

from scenepipe.core.parallel import cores
from tests.drawing import write_shapes
from tests.project import Project

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=60, database=None)
settings.load_profile("seeded")


@pytest.fixture(scope="session", autouse=True)
def _isolated(tmp_path_factory):
    """Keep the tests out of the user's caches and settings, and make DVC find this Python."""
    scratch = tmp_path_factory.mktemp("caches")
    (scratch / "config").write_text("[core]\n    check_update = false\n")
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("DVC_GLOBAL_CONFIG_DIR", str(scratch))
        patch.setenv("SCENEPIPE_CACHE", str(scratch / "scenepipe"))
        patch.setenv("DVC_SITE_CACHE_DIR", str(scratch / "dvc"))
        patch.setenv("DVC_NO_ANALYTICS", "1")
        patch.setenv("PATH", str(Path(sys.executable).parent), prepend=os.pathsep)
        # Tests run side by side, where torch's threads would spend their time waiting for each
        # other. This process's own pools keep every core, so that races can still show.
        cores()
        patch.setenv("OMP_NUM_THREADS", "1")
        patch.setattr("scenepipe.models.device.cores", lambda: 1)
        torch.set_num_threads(1)
        yield


@pytest.fixture(scope="session")
def shapes(tmp_path_factory, _isolated):
    """A small data set, which no test may change."""
    return write_shapes(tmp_path_factory.mktemp("shapes"))


@pytest.fixture
def photos(tmp_path):
    (tmp_path / "photos").mkdir()
    return tmp_path / "photos"


@pytest.fixture
def project(tmp_path, photos):
    """A new project whose data.source is the empty folder `photos`."""
    return Project(tmp_path / "project", photos)
