"""Finds, decodes, checks and hashes every picture."""

from collections import Counter
from pathlib import Path

from scenepipe.cache import Cache, CacheParams
from scenepipe.data.annotations import COLUMNS, annotate, survey
from scenepipe.data.sample_notice import is_sample, point_to_own_data
from scenepipe.data.settings import DataParams
from scenepipe.data.source import open_source
from scenepipe.data.spreadsheet import write_sheet
from scenepipe.errors import ScenepipeError, plain_errors, some
from scenepipe.files import write_json, write_table
from scenepipe.params import load_params

OUT = Path("data/02_intermediate")


def main() -> None:
    params = load_params("data", DataParams)
    cache = Cache(load_params("cache", CacheParams))
    source = open_source(params.source)
    if sample := is_sample(source.location):
        print("data.source is the drawn sample, not real photos.")
        point_to_own_data(Path("data/01_raw"))

    found = survey(source, params.max_skipped, cache)
    write_sheet(OUT / "skipped.csv", ("file_path", "reason"), found.skipped)
    reasons = Counter(reason.partition(":")[0] for _, reason in found.skipped)
    causes = some((f"{count:,} {reason}" for reason, count in reasons.most_common()), 5, "; ")
    if found.lost_share > params.max_skipped:
        raise ScenepipeError(
            f"{found.lost_share:.1%} of the files cannot be used ({causes}), which is past "
            f"data.max_skipped ({params.max_skipped:g}). {OUT / 'skipped.csv'} lists them. "
            "Repair or remove them, or raise the limit."
        )

    tables = annotate(source, found, cache)
    for name, rows in tables.items():
        write_table(OUT / f"{name}.csv", COLUMNS, rows)
    notices = found.layout.notices
    write_json(
        OUT / "summary.json", {"sample": sample, "skipped": len(found.skipped), "notices": notices}
    )

    classes = sorted({row["class_name"] for row in tables["train"]})
    print("Pictures: " + ", ".join(f"{len(rows):,} {name}" for name, rows in tables.items()) + ".")
    print(f"{len(classes):,} classes: {some(classes)}.")
    if found.skipped:
        print(f"Skipped {len(found.skipped):,} files ({causes}); see {OUT / 'skipped.csv'}.")
    for notice in notices:
        print(notice)


if __name__ == "__main__":
    with plain_errors():
        main()
