# A stage depends on the folders of code that it imports, and on none of a later stage, so an edit
# to a score or a figure retrains nothing. tests/projects/test_graph.py checks every list.
# `scenepipe init` gives a project the rest of this file, without those folders.

# Each output is a single file, because DVC deletes an output before its stage runs, and a folder
# could hold something of yours.
stages:
  sample:
    desc: Draws a small six-class data set, so that a fresh clone runs
    cmd: python -m stages.sample
    deps:
      [stages/sample.py, scenepipe/core, scenepipe/images, scenepipe/data/sample.py,
       requirements.txt]
    outs:
      - data/sample.zip:
          # DVC would otherwise delete a file of the user's that was saved under this name.
          persist: true

  build_annotations:
    desc: Finds, decodes, checks and hashes every image
    cmd: python -m stages.build_annotations
    params: [data]
    deps:
      ["${data.source}", data/labels,
       stages/build_annotations.py, scenepipe/core, scenepipe/images, scenepipe/data,
       scenepipe/project/git.py, scenepipe/project/importing.py, requirements.txt]
    outs:
      - data/02_intermediate/train.csv
      - data/02_intermediate/test.csv
      - data/02_intermediate/unlabelled.csv
      - data/02_intermediate/skipped.csv
      - data/02_intermediate/summary.json
      - data/02_intermediate/task.json

  split:
    desc: Assigns images to train, validation and test
    cmd: python -m stages.split
    params: [split]
    deps:
      [data/02_intermediate/train.csv, data/02_intermediate/test.csv,
       data/02_intermediate/unlabelled.csv, data/02_intermediate/task.json, corrections.csv,
       test_set.txt, stages/split.py, scenepipe/core, scenepipe/data, requirements.txt]
    outs:
      - data/03_model_input/split.csv

  featurize:
    desc: Runs the frozen part of the model once for each image
    cmd: python -m stages.featurize
    params: [device, model, data.bands]
    deps:
      [data/03_model_input/split.csv, data/02_intermediate/unlabelled.csv,
       data/02_intermediate/task.json, "${model.weights}",
       stages/featurize.py, scenepipe/core, scenepipe/images, scenepipe/inference/card.py,
       scenepipe/inference/session.py, scenepipe/data/dataset.py, scenepipe/models,
       scenepipe/features, requirements.txt]
    outs:
      - data/03_model_input/train.csv
      - data/03_model_input/train.npy
      - data/03_model_input/validation.csv
      - data/03_model_input/validation.npy
      - data/03_model_input/test.csv
      - data/03_model_input/test.npy
      - data/03_model_input/unlabelled.csv
      - data/03_model_input/unlabelled.npy
      - data/03_model_input/inputs.json
      - data/03_model_input/encoder.onnx

  cross_validate:
    desc: Scores every image of a small set by a model that was fitted without it
    cmd: python -m stages.cross_validate
    params: [device, train, cross_validate, split]
    deps:
      [data/03_model_input/split.csv, data/03_model_input/inputs.json,
       data/03_model_input/train.csv, data/03_model_input/train.npy,
       data/03_model_input/validation.csv, data/03_model_input/validation.npy,
       data/03_model_input/test.csv, data/03_model_input/test.npy, custom.py,
       stages/cross_validate.py, scenepipe/core, scenepipe/images, scenepipe/inference/card.py,
       scenepipe/inference/session.py, scenepipe/data, scenepipe/models, scenepipe/training,
       requirements.txt]
    outs:
      - data/05_model_output/folds.csv
      - data/05_model_output/folds.safetensors

  train:
    desc: Trains the rest, and never sees the test set
    cmd: python -m stages.train
    params: [device, train, distributed.processes, distributed.hosts]
    deps:
      [data/03_model_input/train.csv, data/03_model_input/train.npy,
       data/03_model_input/validation.csv, data/03_model_input/validation.npy,
       data/03_model_input/inputs.json, custom.py,
       stages/train.py, scenepipe/core, scenepipe/images, scenepipe/inference/card.py,
       scenepipe/inference/session.py, scenepipe/data/dataset.py, scenepipe/models,
       scenepipe/training, requirements.txt]
    outs:
      - data/04_model/weights.safetensors
      - data/04_model/model.json
      - data/04_model/trained.onnx
      - data/04_model/validation.safetensors
    plots:
      # Only a plot or a metric can stay in git without turning DVC's run cache off.
      - reports/history.csv:
          cache: false
          title: Balanced accuracy
          x: epoch
          y: validation_balanced_accuracy

  evaluate:
    desc: Scores validation and test
    cmd: python -m stages.evaluate
    deps:
      [data/02_intermediate/summary.json, data/03_model_input/split.csv,
       data/03_model_input/validation.csv, data/04_model/validation.safetensors,
       data/03_model_input/test.csv, data/03_model_input/test.npy, data/03_model_input/inputs.json,
       data/04_model/model.json, data/04_model/trained.onnx,
       data/05_model_output/folds.csv, data/05_model_output/folds.safetensors,
       stages/evaluate.py, scenepipe/core, scenepipe/images, scenepipe/inference,
       scenepipe/data, scenepipe/models, scenepipe/evaluation, requirements.txt]
    outs:
      - data/05_model_output/validation_predictions.csv
      - data/05_model_output/test_predictions.csv
      - data/05_model_output/cross_validation_predictions.csv
      - data/05_model_output/label_errors.csv
    metrics:
      - reports/metrics.json:
          cache: false
    plots:
      - reports/per_class.csv:
          cache: false
          title: F1 by class
          template: stages/f1_plot.json
          x: f1
          y: class_name
          y_label: class
      - reports/confusion.csv:
          cache: false
          title: Confusion matrix
          template: stages/confusion_plot.json
          x: predicted
          y: actual
      - reports/curves.csv:
          cache: false
          title: ROC
          template: stages/curve_plot.json
          x: false_positive_rate
          y: recall

  predict:
    desc: Labels the unlabelled images
    cmd: python -m stages.predict
    deps:
      [data/03_model_input/unlabelled.csv, data/03_model_input/unlabelled.npy,
       data/03_model_input/inputs.json, data/04_model/model.json, data/04_model/trained.onnx,
       stages/predict.py, scenepipe/core, scenepipe/images, scenepipe/inference,
       scenepipe/data/dataset.py, scenepipe/evaluation, requirements.txt]
    outs:
      - data/05_model_output/predictions.csv

  export:
    desc: Joins backbone and head in one file for deployment
    cmd: python -m stages.export
    deps:
      [data/03_model_input/encoder.onnx, data/03_model_input/inputs.json,
       data/03_model_input/validation.csv, data/03_model_input/validation.npy,
       data/04_model/model.json, data/04_model/trained.onnx,
       stages/export.py, scenepipe/core, scenepipe/images, scenepipe/inference,
       scenepipe/data/dataset.py, scenepipe/models, scenepipe/export/assembly.py, requirements.txt]
    outs:
      - data/04_model/model.onnx

  audit:
    desc: Ranks labels that are probably wrong
    cmd: python -m stages.audit
    deps:
      [data/03_model_input/train.csv, data/03_model_input/train.npy,
       data/03_model_input/validation.csv, data/03_model_input/validation.npy,
       data/03_model_input/inputs.json,
       stages/audit.py, scenepipe/core, scenepipe/images, scenepipe/inference,
       scenepipe/data/dataset.py, scenepipe/models, scenepipe/evaluation, requirements.txt]
    outs:
      - data/06_reporting/label_issues.csv
      - data/06_reporting/audit.json

  report:
    desc: Draws the figures and the report page
    cmd: python -m stages.report
    params: [split]
    deps:
      [data/02_intermediate/summary.json, data/02_intermediate/skipped.csv,
       data/02_intermediate/unlabelled.csv, data/03_model_input/split.csv, data/04_model/model.json,
       data/04_model/model.onnx, data/05_model_output/validation_predictions.csv,
       data/05_model_output/test_predictions.csv, data/05_model_output/predictions.csv,
       data/05_model_output/cross_validation_predictions.csv, data/05_model_output/label_errors.csv,
       data/06_reporting/label_issues.csv, data/06_reporting/audit.json, reports/history.csv,
       reports/metrics.json, reports/per_class.csv, reports/curves.csv,
       stages/report.py, scenepipe/core, scenepipe/images, scenepipe/inference, scenepipe/data,
       scenepipe/models, scenepipe/evaluation, scenepipe/report, requirements.txt]
    outs:
      - data/06_reporting/report.html
      - data/06_reporting/loss.png
      - data/06_reporting/accuracy.png
      - data/06_reporting/confusion_matrix.png
      - data/06_reporting/per_class_f1.png
      - data/06_reporting/reliability.png
      - data/06_reporting/coverage.png
      - data/06_reporting/roc.png
      - data/06_reporting/precision_recall.png
      - data/06_reporting/examples.png

plots:
  - Loss:
      x: epoch
      y:
        reports/history.csv: [train_loss, validation_loss]
      y_label: loss
  - Accuracy:
      x: epoch
      y:
        reports/history.csv: [train_accuracy, validation_accuracy]
      y_label: accuracy
  - Precision and recall:
      template: stages/curve_plot.json
      x: recall
      y:
        reports/curves.csv: precision

artifacts:
  classifier:
    path: data/04_model/model.onnx
    type: model
    desc: Takes uint8 RGB images and returns calibrated class probabilities.
