// Which images the next decision is for.

import { find } from "./dom.js";
import { isSighted } from "./sight.js";
import { isDue, state, update, view } from "./state.js";

const tileElements = () => [...document.querySelectorAll(".tile")];
const positions = () => [...state.screen.images.keys()];
const sighted = () => positions().filter((at) => isSighted(state.screen.images[at]));

export function select(selected, cursor = selected[0] ?? state.cursor, anchor = cursor) {
  if (!state.loading) update({ selected, cursor, anchor });
}

export function toggle(at) {
  const others = state.selected.filter((each) => each !== at);
  select(others.length < state.selected.length ? others : [...others, at], at);
}

export function extendTo(end) {
  const [first, last] = [Math.min(state.anchor, end), Math.max(state.anchor, end)];
  const between = sighted().filter((at) => first <= at && at <= last);
  select([...new Set([...between, end])], end, state.anchor);
}

export const selectAll = () => select(sighted(), state.cursor);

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
