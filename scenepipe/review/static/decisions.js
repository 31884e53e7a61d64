// The decisions. Each shows at once as unsaved, until the file holds it.

import { find, images } from "./dom.js";
import { nextScreen } from "./navigation.js";
import { save, whenSaved } from "./saving.js";
import { REACTION_TIME, advance, focusCursor, wasVisible, settle } from "./selection.js";
import { isDue, selectedTiles, state, suggestionOf, update, view } from "./state.js";

export const canDecide = () =>
  !state.loading && !state.settling && !state.screen.locked && !find("dialog[open]");

function foresee(tile, { action, labels = [] }) {
  const before = tile.labels ?? (tile.excluded ? tile.given : null);
  const others = (before ?? []).filter((name) => !labels.includes(name));
  const after = { label: labels, add: [...others, ...labels], remove: others, keep: before };
  const decided = action !== "take back";
  Object.assign(tile, {
    labels: decided ? (after[action] ?? null) : tile.given,
    excluded: action === "exclude",
    checked: decided && Boolean(!tile.open || !after[action] || view().checks),
    open: !decided && !tile.given,
    conflict: false,
    decided,
  });
}

/** `verdictOf` gives each tile's verdict. With `stay`, more labels may follow for these tiles. */
async function decide(tiles, verdictOf, words, stay = false) {
  if (!tiles.length || !canDecide()) return;
  const verdicts = tiles.map((tile) => ({
    id: tile.id,
    continued: !state.overview.exclusive && tile.wasOpen,
    ...verdictOf(tile),
  }));
  tiles.forEach((tile, at) => foresee(tile, verdicts[at]));
  const body = { verdicts, searched: state.view === "named" };
  const ids = tiles.map((tile) => tile.id);
  const saved = save("decide", body, `${words}, ${images(tiles.length)}`, ids);
  if (stay) focusCursor();
  else await goOn(saved);
}

async function goOn(saved) {
  const { screen } = state;
  if (view().browses || state.view === "similar" || screen.images.some(isDue)) {
    advance();
    if (!selectedTiles().every(wasVisible)) settle();
    return;
  }
  update({ loading: true, selected: [] }); // A key that comes too early must not hit an old tile.
  if ((await saved) && state.screen === screen && state.loading) nextScreen();
}

/** In multi-label data this adds the class, or takes it from all that have it. */
export function giveClass(name) {
  const [tiles, labels] = [selectedTiles(), [name]];
  if (state.overview.exclusive) return decide(tiles, () => ({ action: "label", labels }), name);
  const has = tiles.every((tile) => tile.labels?.includes(name));
  const action = has ? "remove" : "add";
  return decide(tiles, () => ({ action, labels }), `${has ? "−" : "+"} ${name}`, true);
}

const asSuggested = (tile) => ({ action: "label", labels: suggestionOf(tile) });
const asItIs = () => ({ action: "keep" });
/** A suggestion that has only just changed is not the one that the user means. */
const hasSeenSuggestion = (tile) =>
  suggestionOf(tile) && Date.now() - (tile.suggestedAt ?? 0) > REACTION_TIME;

export function accept(tiles = selectedTiles()) {
  if (tiles.some(suggestionOf)) {
    return decide(tiles.filter(hasSeenSuggestion), asSuggested, "Accepted");
  }
  const unchecked = tiles.filter((tile) => tile.labels && view().checks && isDue(tile));
  if (unchecked.length) return decide(unchecked, asItIs, "Kept");
  if (canDecide() && tiles.length && !tiles.some(isDue)) return goOn(whenSaved());
}

export const keep = () => decide(selectedTiles(), asItIs, "Kept");
export const exclude = () => decide(selectedTiles(), () => ({ action: "exclude" }), "Excluded");
export const giveNone = () =>
  decide(selectedTiles(), () => ({ action: "label", labels: [] }), "No label");

export function takeBack() {
  const tiles = selectedTiles().filter((tile) => tile.decided);
  return decide(tiles, () => ({ action: "take back" }), "Taken back", true);
}

/**
 * What is left of the screen, as far as it has been in sight. When checking it is kept, since a
 * model's doubts are never accepted in bulk, and a conflict needs a decision of its own.
 */
export function rest() {
  const waits = view().checks ? (tile) => isDue(tile) && !tile.conflict : suggestionOf;
  return state.screen.images.filter((tile) => wasVisible(tile) && waits(tile));
}

export function finish() {
  if (!canDecide()) return;
  if (view().checks) decide(rest(), asItIs, "Kept");
  else decide(rest().filter(hasSeenSuggestion), asSuggested, "Accepted");
  find(".tile.due")?.scrollIntoView({ block: "start" });
  settle();
}
