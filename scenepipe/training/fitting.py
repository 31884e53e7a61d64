"""Fits a model to data sets. It knows no paths, so any subset of the images will do."""

import ctypes
import platform

from scenepipe.data.dataset import Dataset
from scenepipe.training.fine_tuning import fit_whole_network
from scenepipe.training.head import fit_head
from scenepipe.training.setting import Fitted, Setting
from scenepipe.training.thresholds import DIGITS, choose_thresholds


def fit(train: Dataset, validation: Dataset, setting: Setting) -> Fitted:
    _keep_freed_memory()
    method = fit_head if train.frozen else fit_whole_network
    loop, trained, network = method(train, validation, setting)
    task, logits = setting.task, trained.validation_logits
    targets = task.targets(validation.images)
    calibration = task.calibrate(logits, targets, loop.targets)
    thresholds = choose_thresholds(loop, calibration(logits), targets, trained.ridge_scores)
    return Fitted(
        network=network,
        recipe=loop.recipe,
        hardware=loop.hardware,
        history=trained.history,
        best_epoch=trained.best_epoch,
        validation_logits=logits,
        calibration=calibration,
        lift=loop.lift.numpy() if thresholds is None else task.lift_to(thresholds),
        thresholds=None if thresholds is None else thresholds.astype(float).round(DIGITS).tolist(),
    )


def _keep_freed_memory() -> None:
    """glibc hands each large tensor back to the system, and the next step faults it in again."""
    if platform.libc_ver()[0] == "glibc":
        trim_threshold, top_pad, mmap_max = -1, -2, -4
        mallopt = ctypes.CDLL(None).mallopt
        mallopt(mmap_max, 0)
        mallopt(trim_threshold, 2**31 - 1)
        mallopt(top_pad, 2**28)
