// Which images the next decision is for.

import { find } from "./dom.js";
import { isDue, state, update, view } from "./state.js";

const tileElements = () => [...document.querySelectorAll(".tile")];

export function select(selected, cursor = selected[0], anchor = cursor) {
  if (!state.loading) update({ selected, cursor, anchor });
}

export function toggle(at) {
  const others = state.selected.filter((each) => each !== at);
  select(others.length < state.selected.length ? others : [...others, at], at);
}

export function extendTo(at) {
  const [first, last] = [Math.min(state.anchor, at), Math.max(state.anchor, at)];
  select(
    Array.from({ length: last - first + 1 }, (_, step) => first + step),
    at,
    state.anchor,
  );
}

export const selectAll = () => select([...state.screen.images.keys()], state.cursor);

export function moveTo(at, extend = false) {
  if (!state.screen.images[at]) return;
  if (extend) extendTo(at);
  else select([at]);
  focusCursor();
}

/** The position of the nearest tile above (-1) or below (1) the cursor. */
export function inNextRow(direction) {
  if (state.large) return state.cursor + direction;
  const boxes = tileElements().map((element) => element.getBoundingClientRect());
  const from = boxes[state.cursor];
  const distance = (at) =>
    100 * Math.abs(boxes[at].top - from.top) + Math.abs(boxes[at].left - from.left);
  const beyond = [...boxes.keys()].filter((at) => direction * (boxes[at].top - from.top) > 1);
  return beyond.sort((a, b) => distance(a) - distance(b))[0];
}

/** After a decision: to the next image that is due. */
export function advance() {
  const tiles = state.screen.images;
  const last = Math.max(state.cursor, ...state.selected);
  const due = [...tiles.keys()].filter((at) => isDue(tiles[at]));
  const onward = Math.min(last + 1, tiles.length - 1);
  const inTurn = view().browses || state.view === "similar";
  moveTo(inTurn ? onward : (due.find((at) => at > last) ?? due[0] ?? onward));
}

export function focusCursor() {
  const element = state.large ? find("#large") : tileElements()[state.cursor];
  element?.focus({ preventScroll: true });
  element?.scrollIntoView({ block: "nearest" });
}
