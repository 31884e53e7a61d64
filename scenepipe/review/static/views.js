// The views, in the order of the menu.
// checks: for images that have labels. browses: nothing is due, so screens do not turn by
// themselves. frozen: a screen is accepted at a glance, so its suggestions must not change.
// takesText: the address holds an image’s id or a text to find, in place of a part.

const NO_RUN = "This comes from the pipeline. Run `dvc repro`, and it will appear here.";
const LABELLED = "No images are left to label here.";

export const VIEWS = {
  active: {
    menu: "Label",
    title: "Active learning",
    hint: "The model learns most from these. Those marked “random” measure it, and so have no suggestion.",
    firstHint:
      "These are typical of your images. Type a name for the selected one’s class, and press Enter.",
    empty: LABELLED,
    count: "open",
    needsFeatures: true,
  },
  suggested: {
    menu: "Label",
    title: "Suggestions",
    hint: "Each class’s surest come first. Correct the wrong ones, then accept the screen.",
    empty: "There are no suggestions now. They start once two classes have an image.",
    needsFeatures: true,
    frozen: true,
  },
  drawn: {
    menu: "Label",
    title: "Random",
    hint: "Only these labels can go to the test set. Label them in turn: passing over hard ones flatters the score.",
    empty: LABELLED,
    count: "drawn",
  },
  suspects: {
    menu: "Check",
    title: "Suspect labels",
    hint: "These labels are more likely wrong than right. The worst come first.",
    empty: "No suspect labels are left.",
    beforeRun: NO_RUN,
    count: "suspects",
    checks: true,
  },
  ranked: {
    menu: "Check",
    title: "Uncertain labels",
    hint: "The rest of the audit’s ranking. Another label scores well for these, but most are right.",
    empty: "No more labels are ranked.",
    beforeRun: NO_RUN,
    count: "ranked",
    checks: true,
  },
  mistakes: {
    menu: "Check",
    title: "Mistakes",
    hint: "The model and the label disagree, in validation or in the folds.",
    empty: "No mistakes are left.",
    beforeRun: NO_RUN,
    count: "mistakes",
    checks: true,
  },
  "test-mistakes": {
    menu: "Check",
    title: "Test mistakes",
    hint: "Correcting only the test set’s mistakes can only raise its score, so such corrections are counted beside it.",
    empty: "No mistakes are left.",
    beforeRun: NO_RUN,
    count: "test-mistakes",
    checks: true,
  },
  duplicates: {
    menu: "Check",
    title: "Duplicates",
    hint: "The split keeps duplicates and near-duplicates from leaking. Duplicates whose labels conflict stay out of training, until you give them one label or exclude the wrong one.",
    empty: "No duplicates are left to check.",
    count: "duplicates",
    checks: true,
  },
  unfamiliar: {
    menu: "Check",
    title: "Unfamiliar",
    hint: "These are out of distribution: far from the training images. They may be of a new class, or of none.",
    empty: "No unfamiliar images are left.",
    beforeRun: NO_RUN,
    count: "unfamiliar",
    checks: true,
  },
  skipped: {
    menu: "Check",
    title: "Skipped files",
    hint: "The pipeline cannot use these. Repair or remove them in the source.",
    empty: "No files were skipped.",
    count: "skipped",
    browses: true,
  },
  unlabelled: {
    menu: "Browse",
    title: "Unlabelled",
    hint: "Find one image of a rare class here, and “Similar” leads to more.",
    empty: LABELLED,
    count: "unlabelled",
  },
  labelled: {
    menu: "Browse",
    title: "Classes",
    hint: "Every image that has a label.",
    empty: "There are no more labelled images.",
    count: "labelled",
    browses: true,
  },
  decided: {
    menu: "Browse",
    title: "Decisions",
    hint: "What corrections.csv holds, newest first. An image whose decision you take back is offered again.",
    empty: "There are no more decisions.",
    count: "decided",
    browses: true,
  },
  named: {
    menu: "Browse",
    title: "Find by name",
    hint: "Any part of an image’s name or path.",
    empty: "No more images have that in their path.",
    browses: true,
    takesText: true,
  },
  similar: {
    title: "Similar images",
    hint: "The first image, and then those most like it.",
    lockedHint:
      "Only for looking: labels or suggestions around a random image would spoil it as a test.",
    empty: "There are no more, or this image has not been encoded yet.",
    takesText: true,
    needsFeatures: true,
  },
};
