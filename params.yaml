# Every parameter, with its default. An unknown key or a wrong value stops the stage that reads it.
# Sections of your own may be added for stages of your own.
# The card, data/04_model/model.json, records what each `auto` became in a run.
# Where three values are listed, `auto` is that for a frozen backbone / fine-tuning / simple_cnn.

device: auto                # cpu, cuda or mps, for featurize and train; auto takes a GPU that works

data:                       # where the images and their labels are
  source: data/sample.zip   # a folder or zip, in the project or by absolute path (without ~)
  labels: auto              # folders, names (cat.12.jpg), none (yet), or a table's path or pattern
  path_column: auto         # the table's column that names the images
  label_column: auto        # its name, its number if there is no header, or 0/1 columns as cat,dog
  separator: auto           # between the labels in a cell, such as ";" or space; or none
  split_column: auto        # the column of train, val and test, or none
  group_column: auto        # the column whose groups stay on one side of the split, or none
  group_pattern: none       # a regular expression that finds the group in a path: '(patient\d+)_'
  exclude: []               # files to leave out, such as ["*_mask.png", "drafts/"]
  task: auto                # single or multi: one label for each image, or multi-label
  bands: auto               # which of a TIFF's bands to use, counted from 1, such as [4, 3, 2]
  zip_encoding: utf-8       # of the names in a zip from an older Windows, such as cp850 or gbk
  max_skipped: 0.05         # stop when more than this share of the files or table rows is unusable

split:                      # a stratified group split: duplicates and groups stay on one side
  seed: 0                   # changes which images go to which split
  validation: 0.2           # share of what the test set leaves; unused if the data has its own
  test: 0.15                # share of all images; unused if the data has its own; 0 needs folds

model:                      # the backbone, and what it reads
  name: vit_small_patch14_dinov2.lvd142m  # a timm name, a list of them, simple_cnn, or custom
  weights: hub_weights.yaml # the hub, at the revisions in this file; or a local file or folder
  frozen: auto              # true for pretrained weights; false fine-tunes them
  features: auto            # last, light, medium or wide: how many intermediate features to add
  image_size: auto          # 16 to 2048 pixels a side; auto is 112 or 224, by a linear probe
  resize: squash            # squash stretches, pad adds grey bars, crop keeps the centre
  precision: auto           # int8 or fp32; auto is int8 if it costs no accuracy
  mirror: false             # average frozen features with the mirror image's, at twice the time

train:                      # the head on frozen features, or the whole network
  seed: 0                   # first weights, order of images, dropout and augmentation
  epochs: 10                # the last is kept, unless the best checkpoint is clearly better
  patience: 0               # early stopping after this many epochs without progress; 0 is off
  batch_size: auto          # over all processes; up to 128 / up to 32 / 32, and less on small sets
  learning_rate: auto       # AdamW's highest; up to 0.002 / 0.001 / up to 0.001, less above 64 px
  schedule: auto            # cosine or constant, after the warm-up; auto is cosine
  warmup: auto              # share of the steps; 0.2 / 0.15 / 0.15, but at most two epochs
  weight_decay: auto        # not on biases and norms; 0.05 / 0.05 / 0
  label_smoothing: auto     # 0.1 / 0.1 / 0, and 0 for class imbalance or multi-label
  dropout: auto             # before each layer of the head, or else the last layer; 0.4 / 0 / 0.5
  class_weights: auto       # auto adjusts logits for imbalance over 3 to 1; or balanced, or none
  blocks: all               # fine-tuning: all, or how many of the last blocks to train
  backbone_rate: auto       # fine-tuning: share of learning_rate; 0.02, or 0.1 with batch norm
  augment:                  # true or false; auto is on in fine-tuning, unless it alters the class
    flip: auto              # mirrors half of the images
    crop: auto              # zooms in, keeping at least 75% of each side
    colour: auto            # changes brightness, contrast and saturation by up to 15%
    mixup: auto             # blends pairs of images and their labels
  operating_point:          # two classes: move the threshold to reach one of these
    class_name: none        # the class that counts as positive
    sensitivity: none       # the share of its images to find, such as 0.95
    specificity: none       # or the share of the other class's images to clear

cross_validate:             # out-of-fold scores for a small data set
  folds: auto               # 0, or 2 and more; auto is 5 if frozen and split.test gives under 200

distributed:                # more than one process runs featurize and train under torchrun
  processes: 1              # on each host; one for each GPU
  hosts: 1                  # with several, set NODE_RANK on each
  address: 127.0.0.1        # of the host whose NODE_RANK is 0, which the others must reach
  port: 29500               # a free one on that host

cache:                      # features and thumbnails, shared by all your projects
  limit_gb: 10              # the most that this project keeps in the shared cache; 0 for none
