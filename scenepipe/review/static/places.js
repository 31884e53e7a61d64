// Moves between views and screens. Each screen is an entry of the browser's history.

import { ask } from "./api.js";
import { find } from "./dom.js";
import { focusCursor, select } from "./selection.js";
import { EMPTY, fail, isDue, state, update, view } from "./state.js";
import { VIEWS } from "./views.js";

const [ABOVE_GRID, BELOW_IMAGE] = [145, 41]; // Pixels.
let visits = 0; // An answer counts only if nothing else has been opened since.

export const here = () => ({
  view: state.view,
  group: state.group,
  seen: state.seen,
  screen: state.screen,
});
const addressOf = (place) =>
  `#${place.view}${place.group && `/${encodeURIComponent(place.group)}`}`;

/** Opens the first screen of a view, or with `seen` a later one. */
export function open(name, group = "", seen = []) {
  const place = { view: name, group, seen };
  history.pushState(null, "", addressOf(place));
  const sameView = name === state.view && name !== "similar";
  const screen = sameView ? state.screen : EMPTY;
  return load({ ...place, screen, large: state.large && seen.length > 0, error: "" });
}

export function nextScreen() {
  const seen = [...state.seen, ...state.screen.images.map((tile) => tile.id)];
  return open(state.view, state.group, seen);
}

export function openAddress(otherwise = state.view) {
  const [name, group = ""] = location.hash.slice(1).split("/");
  const known = Object.hasOwn(VIEWS, name);
  const place = { view: known ? name : otherwise, group: decodeURIComponent(group), seen: [] };
  return load({ ...place, screen: EMPTY });
}

/** If it cannot be had yet, `loading` stays set, and the page asks again. */
export async function load(changes = {}) {
  const visit = ++visits;
  update({ ...changes, loading: true, selected: [] });
  if (view().needsFeatures && !state.status.can_choose) return;
  try {
    const wanted = { view: state.view, group: state.group, seen: state.seen };
    const screen =
      state.view === "skipped"
        ? { ...EMPTY, files: await ask("skipped") }
        : await ask("screen", { ...wanted, size: view().frozen ? tilesInSight() : undefined });
    if (visit !== visits) return;
    show({ ...wanted, group: state.view === "similar" ? state.group : screen.group, screen });
  } catch (error) {
    fail(error);
    if (visit === visits && !state.offline) update({ loading: false, screen: EMPTY });
  }
}

/** So that accepting a screen takes no image that is out of sight, except on a small window. */
function tilesInSight() {
  const columns = getComputedStyle(find("#grid")).gridTemplateColumns.split(" ");
  const rows = Math.floor(
    (find("#sheet").clientHeight - ABOVE_GRID) / (parseFloat(columns[0]) + BELOW_IMAGE),
  );
  return Math.min(Math.max(columns.length * rows || 0, 12), 200);
}

/** Shows a screen that is at hand, with these images selected or else the first that is due. */
export function show(place, ids = []) {
  visits += 1;
  history.replaceState(place, "", addressOf(place));
  const tiles = place.screen.images;
  const chosen = [...tiles.keys()].filter((at) => ids.includes(tiles[at].id));
  update({ ...place, loading: false, selected: [], large: state.large && tiles.length > 0 });
  if (tiles.length) select(chosen.length ? chosen : [Math.max(0, tiles.findIndex(isDue))]);
  focusCursor();
}

/** Brings the counts and the tiles up to date: after a decision here, in another tab or by hand. */
export async function refresh() {
  const { screen, edits } = state;
  const ids = screen.locked ? [] : screen.images.map((tile) => tile.id);
  const [overview, tiles] = await Promise.all([ask("overview"), ask("tiles", { ids })]);
  if (state.edits !== edits || state.unsaved) return;
  for (const { suggestion, ...fresh } of screen === state.screen ? tiles : []) {
    const tile = screen.images.find((each) => each.id === fresh.id);
    Object.assign(tile, fresh, view().checks || view().frozen ? {} : { suggestion });
  }
  update({ overview });
}
