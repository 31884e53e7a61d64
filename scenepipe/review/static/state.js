// All that the page knows. Whoever changes it calls `update`, and each part draws itself from it.

import { Unreachable } from "./api.js";
import { VIEWS } from "./views.js";

export const EMPTY = { groups: [], group: "", images: [] };

export const state = {
  status: null, // The loader's progress, and the revision of the decisions.
  overview: null, // Classes, counts and accuracy.
  view: "teaching",
  group: "",
  seen: [], // Ids from this visit's earlier screens.
  screen: EMPTY,
  loading: true,
  selected: [], // Positions on the screen.
  cursor: 0,
  anchor: 0, // Where a range starts.
  large: false,
  unsaved: 0,
  edits: 0, // Counts changes made here, to tell that an answer was overtaken by one.
  undoable: JSON.parse(sessionStorage.getItem("undoable") ?? "[]"),
  redoable: [],
  lost: 0,
  offline: false,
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
  update(error instanceof Unreachable ? { offline: true } : { error: error.message });
}

export const view = () => VIEWS[state.view];
export const selectedTiles = () => state.selected.map((at) => state.screen.images[at]);

/** Whether a tile still waits for a decision in this view. */
export const isDue = (tile) => (view().checks ? !tile.checked : tile.open);
export const suggestionOf = (tile) => (isDue(tile) ? tile.suggestion : null);
