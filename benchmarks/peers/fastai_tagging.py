"""fastai's multi-label `fine_tune(3)` on DINOv2-S/14 at 112 px. Arguments: images, split.csv."""

import json
import sys

import pandas as pd
from fastai.vision.all import ImageDataLoaders, Resize, vision_learner
from sklearn.metrics import average_precision_score

if __name__ == "__main__":
    rows = pd.read_csv(sys.argv[2]).query("split != 'excluded'")
    rows["labels"] = rows.class_name.str.replace(r'[]["\s]', "", regex=True)
    rows["is_valid"] = rows.split == "validation"
    loaders = ImageDataLoaders.from_df(
        rows[rows.split != "test"],
        sys.argv[1],
        fn_col="file_path",
        label_col="labels",
        label_delim=",",
        valid_col="is_valid",
        item_tfms=Resize(112, method="squish"),
        bs=32,
        num_workers=2,
    )
    learner = vision_learner(loaders, "vit_small_patch14_dinov2.lvd142m", img_size=112)
    test = loaders.test_dl(rows[rows.split == "test"], with_labels=True)
    with learner.no_bar():
        learner.fine_tune(3)
        scores, actual = learner.get_preds(dl=test)
    print(json.dumps({"map": average_precision_score(actual, scores)}))
