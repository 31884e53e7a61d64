"""Labels the unlabelled pictures."""

from pathlib import Path

from scenepipe.data.spreadsheet import write_sheet
from scenepipe.errors import plain_errors
from scenepipe.evaluation.scoring import score
from scenepipe.features.store import Inputs
from scenepipe.files import read_json
from scenepipe.inference.table import DIGITS, header
from scenepipe.model.runtime import Floats, Session

MODEL, OUT = Path("data/04_model"), Path("data/05_model_output/predictions.csv")


def main() -> None:
    classes = read_json(MODEL / "model.json")["classes"]
    inputs = Inputs(Path("data/03_model_input"), "unlabelled")

    def cells(path: str, probabilities: Floats) -> list[object]:
        rounded = probabilities.astype(float).round(DIGITS).tolist()
        return [path, classes[probabilities.argmax()], max(rounded), *rounded]

    results = score(Session((MODEL / "trained.onnx").read_bytes()), inputs, "Unlabelled")
    write_sheet(OUT, header(classes), (cells(row["file_path"], p) for row, p in results))
    print(f"Labelled {len(inputs):,} pictures in {OUT.as_posix()}.")


if __name__ == "__main__":
    with plain_errors():
        main()
