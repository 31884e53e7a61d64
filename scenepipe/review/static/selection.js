// Which images the next decision is for.

import { pause } from "./api.js";
import { find } from "./dom.js";
import { isDue, state, update, view } from "./state.js";

const tileElements = () => [...document.querySelectorAll(".tile")];
const positions = () => [...state.screen.images.keys()];
const visiblePositions = () => positions().filter((at) => wasVisible(state.screen.images[at]));

export function select(selected, cursor = selected[0] ?? state.cursor, anchor = cursor) {
  if (!state.loading) update({ selected, cursor, anchor });
}

export function toggle(at) {
  const others = state.selected.filter((each) => each !== at);
  select(others.length < state.selected.length ? others : [...others, at], at);
}

export function extendTo(end) {
  const [first, last] = [Math.min(state.anchor, end), Math.max(state.anchor, end)];
  const between = visiblePositions().filter((at) => first <= at && at <= last);
  select([...new Set([...between, end])], end, state.anchor);
}

export const selectAll = () => select(visiblePositions(), state.cursor);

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

/**
 * To the first image from `start` on that is due, or when browsing simply to that one. If there
 * is none, nothing is selected, so that the next key overwrites no decision.
 */
export function advance(start = Math.max(state.cursor, ...state.selected) + 1) {
  const due = positions().filter((at) => view().browses || isDue(state.screen.images[at]));
  const next = due.find((at) => at >= start) ?? (view().browses ? undefined : due[0]);
  select(next === undefined ? [] : [next]);
  focusCursor();
}

export function focusCursor() {
  const element = state.large ? find("#large") : tileElements()[state.cursor];
  if (!document.activeElement.matches("input")) element?.focus({ preventScroll: true });
  element?.scrollIntoView({ block: "nearest" });
}

// A decision reaches only what the user has seen, and one press or click makes one decision.

export const REACTION_TIME = 350; // Milliseconds. Nobody acts on what has been shown for less.
const MOSTLY = 0.95; // Of a tile, so that its label is in the window too.
const REPEATABLE_KEYS = /^(Arrow|Tab$)/;

export const wasVisible = (tile) => state.visible.has(tile.id);

const observer = new IntersectionObserver(
  async (entries) => {
    const { visible } = state;
    for (const { target, intersectionRatio } of entries) {
      target.inWindow = intersectionRatio >= MOSTLY;
    }
    const tiles = entries.map((entry) => entry.target);
    await Promise.allSettled(tiles.map((tile) => tile.querySelector("img").decode()));
    await pause(REACTION_TIME / 2); // A tile that only scrolls past was not seen.
    for (const tile of tiles) if (tile.inWindow) visible.add(tile.dataset.id);
    update();
  },
  { threshold: MOSTLY },
);

/** Starts anew with the grid's present tiles. */
export function watchTiles() {
  observer.disconnect();
  state.visible = new Set();
  for (const tile of document.querySelectorAll(".tile")) observer.observe(tile);
}

let settlings = 0;

/** Holds decisions off until the image at the cursor has been there long enough to be seen. */
export async function settle() {
  const mine = ++settlings;
  update({ settling: true });
  const image = state.large ? find("#large img") : find(".tile[tabindex='0'] img");
  await Promise.allSettled([image?.decode()]);
  await pause(REACTION_TIME);
  if (mine === settlings) update({ settling: false });
}

function swallow(event) {
  event.preventDefault();
  event.stopImmediatePropagation();
}

// The second click of a double click would hit whatever the first has put under the pointer.
addEventListener(
  "click",
  (event) => event.detail > 1 && !event.target.closest("[data-repeats], input") && swallow(event),
  { capture: true },
);

// A held key only moves, or edits text.
addEventListener(
  "keydown",
  (event) => {
    const editsText = event.target.matches("input") && event.key !== "Enter";
    if (event.repeat && !editsText && !REPEATABLE_KEYS.test(event.key)) swallow(event);
  },
  { capture: true },
);
