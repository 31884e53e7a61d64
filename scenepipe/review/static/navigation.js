// Moves between views and screens. Each screen is an entry of the browser's history.

import { ask } from "./api.js";
import { find } from "./dom.js";
import { advance, focusCursor, select, settle } from "./selection.js";
import { EMPTY, fail, isDue, selectedTiles, state, update, view } from "./state.js";
import { VIEWS } from "./views.js";

const [ABOVE_GRID, BELOW_IMAGE] = [136, 56]; // Pixels.
let visits = 0; // An answer counts only if nothing else has been opened since.

export const here = () => ({
  view: state.view,
  part: state.part,
  seen: state.seen,
  screen: state.screen,
});
const addressOf = (place) => `#${place.view}${place.part && `/${encodeURIComponent(place.part)}`}`;

/** Opens the first screen of a view, or with `seen` a later one. */
export function open(name, part = "", seen = []) {
  const place = { view: name, part, seen };
  history.pushState(null, "", addressOf(place));
  const screen = name === state.view && !view().takesText ? state.screen : EMPTY;
  return load({ ...place, screen, large: state.large && seen.length > 0, error: "" });
}

export function nextScreen() {
  const seen = [...state.seen, ...state.screen.images.map((tile) => tile.id)];
  return open(state.view, state.part, seen);
}

export function openAddress(otherwise = state.view) {
  const [name, part = ""] = location.hash.slice(1).split("/");
  const known = Object.hasOwn(VIEWS, name);
  const place = { view: known ? name : otherwise, part: decodeURIComponent(part), seen: [] };
  return load({ ...place, screen: EMPTY });
}

/** If it cannot be had yet, `loading` stays set, and the page asks again. */
export async function load(changes = {}) {
  const visit = ++visits;
  update({ ...changes, loading: true, selected: [] });
  if (view().needsFeatures && !state.status.can_choose) return;
  try {
    const wanted = { view: state.view, part: state.part, seen: state.seen };
    const screen =
      state.view === "skipped"
        ? { ...EMPTY, files: await ask("skipped") }
        : await ask("screen", { ...wanted, size: view().frozen ? tilesThatFit() : undefined });
    if (visit !== visits) return;
    show({ ...wanted, part: view().takesText ? state.part : screen.part, screen });
  } catch (error) {
    fail(error);
    if (visit === visits && !state.offline) update({ loading: false, screen: EMPTY });
  }
}

/** So that one look and one key accept a whole screen. */
function tilesThatFit() {
  const columns = getComputedStyle(find("#grid")).gridTemplateColumns.split(" ");
  const rows = Math.floor(
    (find("#sheet").clientHeight - ABOVE_GRID) / (parseFloat(columns[0]) + BELOW_IMAGE),
  );
  return Math.min(columns.length * Math.max(rows || 0, 1), 200);
}

/** Goes back to a screen, as it is now. It selects these images, or else one that is due. */
export async function revisit(place, { ids = [], cursor = 0 } = {}) {
  const visit = ++visits;
  update({ loading: true, selected: [] });
  const fresh = await freshTiles(place).catch(fail);
  if (visit !== visits) return;
  if (!fresh) return load({ ...place, screen: EMPTY });
  const known = new Set(fresh.images.map((tile) => tile.id));
  const { screen } = place;
  if (!screen.locked) screen.images = screen.images.filter((tile) => known.has(tile.id));
  merge(place, fresh);
  show(place, ids, cursor);
}

function show(place, ids = [], cursor = 0) {
  const tiles = place.screen.images;
  history.replaceState(place, "", addressOf(place));
  for (const tile of tiles) tile.wasOpen = tile.open;
  const large = state.large && tiles.length > 0;
  update({ ...place, loading: false, selected: [], cursor: 0, anchor: 0, large });
  const chosen = [...tiles.keys()].filter((at) => ids.includes(tiles[at].id));
  if (chosen.length) select(chosen);
  else advance(cursor);
  focusCursor();
  settle();
}

function freshTiles({ view, screen }) {
  return ask("tiles", { view, ids: screen.locked ? [] : screen.images.map((tile) => tile.id) });
}

function merge({ view, screen }, fresh) {
  const followsModel = !VIEWS[view].checks && !VIEWS[view].frozen;
  for (const { suggestion, ...rest } of fresh.images) {
    const tile = screen.images.find((each) => each.id === rest.id);
    Object.assign(tile, rest);
    if (!followsModel || String(suggestion) === String(tile.suggestion)) continue;
    Object.assign(tile, { suggestion, suggestedAt: Date.now() });
  }
  // A part that has run empty keeps its place, so that no button moves under the pointer.
  const parts = new Map(screen.parts.map((part) => [part.name, { ...part, count: 0 }]));
  for (const part of fresh.parts) parts.set(part.name, part);
  screen.parts = [...parts.values()];
}

/** Brings the counts and the tiles up to date: after a decision here, in another tab or by hand. */
export async function refresh() {
  const [place, edits] = [here(), state.edits];
  const [overview, fresh] = await Promise.all([ask("overview"), freshTiles(place)]);
  if (state.edits !== edits || state.unsaved.length) return;
  const due = selectedTiles().filter(isDue);
  if (place.screen === state.screen) merge(place, fresh);
  update({ overview });
  if (view().browses || due.every(isDue)) return;
  advance(); // Something else has decided the selected image.
  settle();
}
