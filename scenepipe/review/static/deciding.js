// The decisions. Each shows at once, and is saved behind that.

import { images } from "./dom.js";
import { nextScreen } from "./places.js";
import { save, whenSaved } from "./saving.js";
import { advance, focusCursor, moveTo } from "./selection.js";
import { isDue, selectedTiles, state, suggestionOf, update, view } from "./state.js";

export const canDecide = () => !state.loading && !state.screen.locked;

function foresee(tile, { action, labels = [] }) {
  const before = tile.labels ?? (tile.excluded ? tile.given : null);
  const others = (before ?? []).filter((name) => !labels.includes(name));
  const after = { label: labels, add: [...others, ...labels], remove: others, keep: before };
  const checked = !tile.open || !after[action] || view().checks;
  Object.assign(tile, {
    labels: after[action] ?? null,
    excluded: action === "exclude",
    open: false,
    checked,
  });
}

/** `verdictOf` gives each tile's verdict. With `stay`, more labels may follow for these tiles. */
async function decide(tiles, verdictOf, words, stay = false) {
  if (!tiles.length || !canDecide()) return;
  const { screen, cursor } = state;
  const verdicts = tiles.map((tile) => ({ id: tile.id, ...verdictOf(tile) }));
  tiles.forEach((tile, at) => foresee(tile, verdicts[at]));
  const saved = save(verdicts, `${words}, ${images(tiles.length)}`);
  if (stay) focusCursor();
  else await goOn(saved);
  if (!(await saved) && state.screen === screen) moveTo(cursor);
}

async function goOn(saved) {
  const { screen } = state;
  if (view().browses || state.view === "similar" || screen.images.some(isDue)) return advance();
  update({ loading: true, selected: [] }); // A key that comes too early must not hit an old tile.
  const ready = await saved;
  if (state.screen !== screen) return;
  if (ready) nextScreen();
  else update({ loading: false });
}

/** Where an image may have several labels, this adds the class, or takes it from all that have it. */
export function giveClass(name, tiles = selectedTiles()) {
  const labels = [name];
  if (state.overview.exclusive) return decide(tiles, () => ({ action: "label", labels }), name);
  const has = tiles.every((tile) => tile.labels?.includes(name));
  const action = has ? "remove" : "add";
  return decide(tiles, () => ({ action, labels }), `${has ? "−" : "+"} ${name}`, true);
}

const asSuggested = (tile) => ({ action: "label", labels: suggestionOf(tile) });
const asItIs = () => ({ action: "keep" });

export function accept(tiles = selectedTiles()) {
  const suggested = tiles.filter(suggestionOf);
  if (suggested.length) return decide(suggested, asSuggested, "Accepted");
  const unchecked = tiles.filter((tile) => tile.labels && view().checks && isDue(tile));
  if (unchecked.length) return decide(unchecked, asItIs, "Kept");
  if (canDecide() && tiles.length && !tiles.some(isDue)) return goOn(whenSaved());
}

export const keep = () => decide(selectedTiles(), asItIs, "Kept");
export const exclude = () => decide(selectedTiles(), () => ({ action: "exclude" }), "Excluded");
export const giveNone = () =>
  decide(selectedTiles(), () => ({ action: "label", labels: [] }), "No label");

/** The rest of the screen. When checking it is kept: a model's doubts are never accepted unseen. */
export function rest() {
  return state.screen.images.filter(view().checks ? isDue : suggestionOf);
}

export function finish() {
  return view().checks ? decide(rest(), asItIs, "Kept") : decide(rest(), asSuggested, "Accepted");
}
