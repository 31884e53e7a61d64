"""The trainer, on drawn features and pixels."""

import shutil

import numpy as np
import pytest
import torch

from scenepipe.core import paths
from scenepipe.core.errors import ScenepipeError
from scenepipe.models.device import Hardware
from scenepipe.training.fine_tuning import simple_cnn
from scenepipe.training.hooks import Hooks
from scenepipe.training.recipe import resolve
from scenepipe.training.trainer import Trainer
from tests.fits import (
    blobs,
    drawn_shapes,
    fitted_to,
    fitter,
    patients,
    task_in,
    train_params,
)
from tests.project import ROOT


def trainer_for(data, network, kind=Trainer, **changes):
    task = task_in(data)
    recipe = resolve(train_params(**changes), Hooks(), task, data)
    return kind(network, data, task, recipe, Hooks(), Hardware())


class Scripted(Trainer):
    """Each epoch gets the next share of the validation images right."""

    def predict(self, network, data, width, label):
        right = np.arange(len(data)) < next(self.shares) * len(data)
        return torch.from_numpy(self.task.targets(data.images) == right[:, None]).float()


@pytest.mark.parametrize(
    ("validation", "shares", "kept"),
    [
        (blobs([3, 2], 1, 3), [1, 0.8, 0.6], 3),
        (blobs([200, 200], 1, 3), [0.9, 0.895, 0.895], 3),
        (blobs([200, 200], 1, 3), [0.8, 0.9, 0.8], 2),
        (patients([5, 5], 1, 3, images=40), [0.8, 0.9, 0.8], 3),
    ],
)
def test_an_earlier_epoch_is_kept_only_if_it_is_clearly_better(validation, shares, kept):
    trainer = trainer_for(blobs([9, 9], 0, 3), torch.nn.Linear(16, 2), Scripted, epochs=3)
    trainer.shares = iter(shares)
    assert trainer.fit(validation).best_epoch == kept


@pytest.mark.parametrize(("epochs", "warmup"), [(100_000, "auto"), (40, 0.1)])
def test_patience_runs_out_but_not_inside_the_warm_up(epochs, warmup):
    train, validation = blobs([30, 30], 0, 3), blobs([30, 30], 1, 3)
    fitted = fitted_to(train, validation, epochs=epochs, patience=1, batch_size=16, warmup=warmup)
    warming = fitted.recipe.warmup * epochs
    assert warming == pytest.approx(2 if warmup == "auto" else 4)
    assert warming < len(fitted.history) < 40


@pytest.mark.parametrize(("schedule", "later"), [("cosine", [0.5, 0]), ("constant", [1, 1])])
def test_the_rate_warms_up_and_then_follows_the_schedule(schedule, later):
    settings = {"epochs": 3, "warmup": 1 / 3, "batch_size": 5, "learning_rate": 1}
    trainer = trainer_for(
        blobs([25, 25], 0, 3), torch.nn.Linear(16, 2), schedule=schedule, **settings
    )
    rates = trainer.scheduler.get_last_lr()[:1]
    for epoch in (1, 2, 3):
        trainer.train_one_epoch(epoch)
        rates.append(trainer.scheduler.get_last_lr()[0])
    assert rates == pytest.approx([0.1, 1, *later])


def test_a_loss_that_diverges_stops_training_with_advice():
    data = blobs([9, 9], 0, 3)
    with pytest.raises(ScenepipeError, match=r"Lower train\.learning_rate"):
        fitted_to(data, data, learning_rate=1e20)


@pytest.mark.parametrize("last_epoch", [2, 4])
def test_a_resumed_run_equals_an_unbroken_one(tmp_path, monkeypatch, capsys, last_epoch):
    """Convolutions run in channels_last, which the checkpoint does not store."""
    train, validation = drawn_shapes(12, 16), drawn_shapes(6, 16, seed=1)
    fit, write = fitter(train, epochs=4, batch_size=5), Trainer._write_history
    unbroken = fit(train, validation)

    def interrupt(trainer, root):
        write(trainer, root)
        if len(trainer.history) == last_epoch:
            raise KeyboardInterrupt

    with monkeypatch.context() as patch:
        patch.setattr(Trainer, "_write_history", interrupt)
        with pytest.raises(KeyboardInterrupt):
            fit(train, validation, root=tmp_path)
    assert len(paths.HISTORY.read(tmp_path)) == last_epoch  # It is current after each epoch.
    (tmp_path / paths.HISTORY.path).unlink()

    resumed = fit(train, validation, root=tmp_path)
    assert f"Resuming after epoch {last_epoch}." in capsys.readouterr().out
    weights = resumed.network.state_dict(), unbroken.network.state_dict()
    torch.testing.assert_close(*weights, rtol=0, atol=0)
    losses = [row.validation_loss for row in paths.HISTORY.read(tmp_path)]
    assert losses == [row.validation_loss for row in unbroken.history]


def test_other_params_data_code_or_hooks_and_a_damaged_checkpoint_start_again(
    tmp_path, monkeypatch, capsys
):
    train, validation = blobs([9, 9], 0, 3), blobs([4, 4], 1, 3)
    shutil.copy(ROOT / "params.yaml", tmp_path)
    path = tmp_path / paths.RESUME / "drawn/state.safetensors"
    fitter(train, epochs=1)(train, validation, root=tmp_path)
    state = path.read_bytes()

    def resumes(state=state, train=train, **changes):
        path.write_bytes(state)
        fitter(train, epochs=1, **changes)(train, validation, root=tmp_path)
        return "Resuming" in capsys.readouterr().out

    assert resumes()
    assert not resumes(state[:-100])
    assert not resumes(seed=1)
    assert not resumes(train=blobs([9, 9], 2, 3))
    assert not resumes(hooks=Hooks(b"# edited"))
    monkeypatch.setattr("scenepipe.training.checkpoint.code_version", lambda *_: "edited")
    assert not resumes()


def test_simple_cnn_is_the_published_network():
    with torch.device("meta"):
        network = simple_cnn(224, 6, 0.5)
    assert sum(parameter.numel() for parameter in network.parameters()) == 25_222_864
    pixels = torch.randint(256, (2, 50, 50, 3), dtype=torch.uint8)
    other = simple_cnn(50, 11, 0.5)
    assert not torch.equal(other(pixels), other(pixels))
    assert torch.equal(other.eval()(pixels), other(pixels))
    assert other(pixels).shape == (2, 11)


@pytest.mark.parametrize("seed", range(3))
def test_simple_cnn_starts_to_learn_with_default_settings(seed):
    fitted = fitted_to(drawn_shapes(192, 24), drawn_shapes(30, 24, seed=1), seed=seed, epochs=8)
    assert fitted.history[-1].validation_accuracy > 0.6  # Guessing gives a third.


def test_simple_cnn_takes_short_steps_at_its_published_size():
    data = drawn_shapes(3, 224)
    recipe = resolve(train_params(), Hooks(), task_in(data), data)
    assert recipe.learning_rate < 0.0003
    assert recipe.warmup > 0
