"""Every command, flag and param that a released manual documents still exists."""

import re

import pytest
from typer.main import get_command

from scenepipe.cli.commands import app
from scenepipe.core.params import read_yaml
from tests.project import ROOT
from tests.releases import COMMITS, unpack

# Those of git, DVC, pip and the benchmarks.
OTHERS_FLAGS = {
    *("--all-commits", "--default", "--drop", "--hard", "--index-url", "--message", "--no-deps"),
    *("--no-index", "--only", "--only-changed", "--queue", "--staged", "--temp", "--write"),
}


@pytest.fixture(scope="module", params=COMMITS)
def release(tmp_path_factory, request):
    return unpack(tmp_path_factory.mktemp("release"), request.param)


def commands(group, name="scenepipe"):
    yield name, group
    for word, command in getattr(group, "commands", {}).items():
        yield from commands(command, f"{name} {word}")


def keys(section, prefix=""):
    for key, value in section.items():
        yield from keys(value, f"{prefix}{key}.") if isinstance(value, dict) else [prefix + key]


def test_commands_and_flags(release):
    pages = [release / "README.md", *release.glob("docs/*.md")]
    manual = "".join(page.read_text("utf-8") for page in pages)
    flags = {
        name: {flag for param in command.params for flag in (*param.opts, *param.secondary_opts)}
        for name, command in commands(get_command(app))
    }
    code = "\n".join(re.findall(r"(?ms)^```sh\n(.*?)^```", manual) + re.findall(r"`(.+?)`", manual))
    uses = re.findall(r"(?m)^(scenepipe (?:corrections )?[a-z]+)([^#|\n]*)", code)
    assert uses
    for command, arguments in uses:
        assert set(re.findall(r"--[\w-]+", arguments)) <= flags[command], command
    assert set(re.findall(r"--[a-z][\w-]+", code)) - OTHERS_FLAGS <= set().union(*flags.values())


def test_params_stages_and_outputs(release):
    def outputs(folder):
        stages = read_yaml(folder / "dvc.yaml")["stages"]
        return {
            (name, out if isinstance(out, str) else next(iter(out)))
            for name, stage in stages.items()
            for kind in ("outs", "metrics", "plots")
            for out in stage.get(kind, ())
        }

    assert set(keys(read_yaml(release / "params.yaml"))) <= set(
        keys(read_yaml(ROOT / "params.yaml"))
    )
    internal = {("split", "data/03_model_input/corrections_read.csv")}
    assert outputs(release) - internal <= outputs(ROOT)
