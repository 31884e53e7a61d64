// All that the page knows. Whoever changes it calls `update`, and each part draws itself from it.

import { Unavailable } from "./api.js";
import { VIEWS } from "./views.js";

export const EMPTY = { parts: [], part: "", images: [] };
/** What this tab held before it was reloaded. */
export const kept = JSON.parse(sessionStorage.getItem(location.pathname)) ?? {};

export const state = {
  status: null, // The loader's progress, and the revision of the decisions.
  overview: null, // Classes, counts and accuracy.
  view: "active",
  part: "",
  seen: [], // Ids from this visit's earlier screens.
  screen: EMPTY,
  loading: true,
  settling: false, // What is shown is too new to have been looked at.
  visible: new Set(), // Ids of this screen's tiles that have been in the window.
  selected: [], // Positions on the screen.
  cursor: 0,
  anchor: 0, // Where a range starts.
  large: false,
  unsaved: [], // Steps on their way to the file.
  edits: 0, // Counts changes made here, to tell that an answer was overtaken by one.
  undoable: kept.undoable ?? [],
  redoable: [],
  lost: 0,
  offline: false,
  refusal: "", // Why the file cannot take the unsaved steps now.
  error: "",
  said: "",
};

const drawers = [];
export const onUpdate = (...more) => drawers.push(...more);

export function update(changes = {}) {
  Object.assign(state, changes);
  for (const draw of drawers) draw();
}

export function fail(error) {
  if (!(error instanceof Unavailable)) update({ error: error.message });
  else if (!error.message) update({ offline: true });
}

export const view = () => VIEWS[state.view];
export const selectedTiles = () => state.selected.map((at) => state.screen.images[at]);

/** Whether a tile still waits for a decision in this view. */
export const isDue = (tile) => (view().checks ? !tile.checked || tile.conflict : tile.open);
export const suggestionOf = (tile) => (isDue(tile) ? tile.suggestion : null);
export const isUnsaved = (tile) => state.unsaved.some((step) => step.ids?.includes(tile.id));

const KEPT_STEPS = 30;

addEventListener("pagehide", () => {
  const light = (step) => ({ ...step, place: step.place && { ...step.place, seen: [] } });
  const held = {
    cursor: state.cursor,
    large: state.large,
    unsaved: state.unsaved.filter((step) => step.route).map(light),
    undoable: state.undoable.slice(-KEPT_STEPS).map(light),
  };
  sessionStorage.setItem(location.pathname, JSON.stringify(held));
});
sessionStorage.removeItem(location.pathname); // A duplicated tab must not send the same steps.
