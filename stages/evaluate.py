"""Scores the model, as it ships, on validation and test."""

from pathlib import Path
from typing import Any

from scenepipe.errors import plain_errors
from scenepipe.evaluation.evaluate import evaluate
from scenepipe.features.store import Inputs
from scenepipe.files import read_json, read_table, write_json, write_table
from scenepipe.model.runtime import Session

INPUTS, MODEL = Path("data/03_model_input"), Path("data/04_model")
OUT, REPORTS = Path("data/05_model_output"), Path("reports")
COLUMNS = ("file_path", "actual", "predicted", "confidence", "sha256")


def main() -> None:
    classes = read_json(MODEL / "model.json")["classes"]
    session = Session((MODEL / "trained.onnx").read_bytes())
    summary = read_json(Path("data/02_intermediate/summary.json"))
    corrected = sum(row["corrected_in"] == "test" for row in read_table(INPUTS / "split.csv"))

    caveat = " (drawn sample, not real photos)" if summary["sample"] else ""
    metrics: dict[str, Any] = {}
    for name in ("validation", "test"):
        result = evaluate(session, Inputs(INPUTS, name), classes, name.capitalize())
        write_table(OUT / f"{name}_predictions.csv", COLUMNS, result.predictions)
        metrics[name] = scores = result.scores
        print(
            f"{name.capitalize()}{caveat}: "
            f"accuracy {scores['accuracy']:.2%}, macro F1 {scores['f1_macro']:.4f}, "
            f"{scores['images']:,} pictures."
        )
    if corrected:
        print(f"corrections.csv changes {corrected:,} test pictures, and so this score.")

    metrics["test"]["corrections"] = corrected
    kind = "drawn sample" if summary["sample"] else "real"
    metrics["data"] = {"kind": kind, "skipped": summary["skipped"]}
    write_json(REPORTS / "metrics.json", metrics)
    for name, rows in (("per_class", result.class_rows()), ("confusion", result.confusion_rows())):
        write_table(REPORTS / f"{name}.csv", list(rows[0]), rows)


if __name__ == "__main__":
    with plain_errors():
        main()
