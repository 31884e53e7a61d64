// A decision reaches only what the user has seen, and one press or click makes one decision.

import { pause } from "./api.js";
import { find } from "./dom.js";
import { state, update } from "./state.js";

export const GLANCE = 350; // Milliseconds. Nobody acts on what has been shown for less.
const MOSTLY = 0.95; // Of a tile, so that its label is in the window too.
const REPEATABLE_KEYS = /^(Arrow|Tab$)/;

export const isSighted = (tile) => state.sighted.has(tile.id);

const observer = new IntersectionObserver(
  async (entries) => {
    const { sighted } = state;
    for (const { target, intersectionRatio } of entries) {
      target.inWindow = intersectionRatio >= MOSTLY;
    }
    const tiles = entries.map((entry) => entry.target);
    await Promise.allSettled(tiles.map((tile) => tile.querySelector("img").decode()));
    await pause(GLANCE / 2); // A tile that only scrolls past was not seen.
    for (const tile of tiles) if (tile.inWindow) sighted.add(tile.dataset.id);
    update();
  },
  { threshold: MOSTLY },
);

/** Starts anew with the grid's present tiles. */
export function watchTiles() {
  observer.disconnect();
  state.sighted = new Set();
  for (const tile of document.querySelectorAll(".tile")) observer.observe(tile);
}

let settlings = 0;

/** Holds decisions off until the image at the cursor has been there for a glance. */
export async function settle() {
  const mine = ++settlings;
  update({ settling: true });
  const image = state.large ? find("#large img") : find(".tile[tabindex='0'] img");
  await Promise.allSettled([image?.decode()]);
  await pause(GLANCE);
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
