"""Joins backbone and head in one ONNX file, and checks it against evaluate."""

from pathlib import Path

from scenepipe.data.settings import DataParams
from scenepipe.data.source import open_source
from scenepipe.errors import plain_errors
from scenepipe.files import read_json, read_table, write_bytes
from scenepipe.inference.export import assemble, check_agreement
from scenepipe.params import load_params

MODEL = Path("data/04_model")


def main() -> None:
    model = assemble(
        Path("data/03_model_input/encoder.onnx").read_bytes(),
        (MODEL / "trained.onnx").read_bytes(),
        read_json(MODEL / "model.json"),
    )
    evaluated = read_table(Path("data/05_model_output/test_predictions.csv"))
    verdict = check_agreement(model, evaluated, open_source(load_params("data", DataParams).source))
    write_bytes(MODEL / "model.onnx", model)
    print(f"{MODEL.as_posix()}/model.onnx ({len(model) / 1e6:.1f} MB) {verdict}.")


if __name__ == "__main__":
    with plain_errors():
        main()
