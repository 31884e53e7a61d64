"""Labels the unlabelled images."""

from pathlib import Path

from scenepipe.core import paths
from scenepipe.core.records import SplitName
from scenepipe.core.sheets import write_sheet
from scenepipe.data.dataset import open_split
from scenepipe.evaluation.scoring import outcomes, trained_model
from scenepipe.inference.prediction import Prediction
from scenepipe.inference.table import Columns


def predict(root: Path) -> None:
    (session, card), data = trained_model(root), open_split(root, SplitName.UNLABELLED)
    columns = Columns(card)
    rows = (
        columns.row(Prediction.of(outcome, card, image.file_path))
        for image, outcome in outcomes(session, data, "Unlabelled")
    )
    write_sheet(root / paths.PREDICTIONS.path, columns.header(), rows)
    print(f"Labelled {len(data):,} images in {paths.PREDICTIONS.path.as_posix()}.")
