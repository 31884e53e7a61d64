// Draws the grid of images and the large view, and takes clicks on them.

import { accept } from "./decisions.js";
import { fill, find, inWords, make } from "./dom.js";
import { extendTo, focusCursor, select, toggle, watchTiles } from "./selection.js";
import { isDue, isUnsaved, state, suggestionOf, update, view } from "./state.js";

const grid = find("#grid");
const chip = (className, text, title = text) =>
  make("span", { className: `chip ${className}`, title }, text);

/** Between two long lists of labels, only the difference can be taken in at a glance. */
function proposal(labels, suggestion) {
  if (state.overview?.exclusive || !labels) return inWords(suggestion);
  const only = (these, those, sign) => these.filter((n) => !those.includes(n)).map((n) => sign + n);
  const changes = [...only(suggestion, labels, "+"), ...only(labels, suggestion, "\u2212")];
  return inWords(changes.length ? changes : suggestion);
}

const captionData = (tile) => [tile, isUnsaved(tile), state.refusal, state.offline];

function caption(tile) {
  const suggestion = suggestionOf(tile);
  const changed = tile.given && inWords(tile.given) !== inWords(tile.labels ?? []);
  const decided = view().checks ? !isDue(tile) : tile.decided;
  const others = `${tile.duplicates} duplicate${tile.duplicates > 1 ? "s" : ""}`;
  return [
    changed && chip("former", inWords(tile.given)),
    tile.labels && chip(decided && !isUnsaved(tile) ? "decided" : "", inWords(tile.labels)),
    tile.excluded && chip("excluded", "excluded"),
    !tile.open && !tile.labels && !tile.excluded && chip("", "left unlabelled"),
    isUnsaved(tile) && (state.refusal || state.offline) && chip("unsaved", "not saved"),
    suggestion &&
      chip("suggestion", `${proposal(tile.labels, suggestion)}?`, `Accept ${inWords(suggestion)}`),
    tile.random && chip("random", "random", "Drawn at random, to measure the model"),
    tile.duplicates > 0 &&
      state.view !== "duplicates" &&
      chip("", `+${others}`, "A decision also holds for an image’s duplicates"),
    tile.note && make("small", { className: "soft" }, tile.note),
  ];
}

function tileElement(tile, at) {
  const image = make("img", { src: `images/${tile.id}`, alt: tile.path, draggable: false });
  const element = make(
    "div",
    { className: "tile", role: "option", title: tile.path },
    image,
    make("span", { className: "corner pick", title: "Select too", ariaHidden: "true" }, "✓"),
    make("span", { className: "corner zoom", title: "Large view", ariaHidden: "true" }, "+"),
    make("small", { className: "name soft" }, tile.path.split("/").at(-1)),
    make("div", { className: "caption" }),
  );
  element.dataset.id = tile.id;
  element.addEventListener("click", (event) => click(event, at));
  image.addEventListener("dblclick", enlarge);
  return element;
}

function click({ target, shiftKey, ctrlKey, metaKey }, at) {
  if (shiftKey) extendTo(at);
  else if (ctrlKey || metaKey || target.matches(".pick")) toggle(at);
  else select([at]);
  if (target.matches(".suggestion")) accept([state.screen.images[at]]);
  if (target.matches(".zoom")) enlarge();
}

export function enlarge() {
  if (!state.screen.images[state.cursor]) return;
  update({ large: !state.large });
  select([state.cursor]);
  focusCursor();
}

export function drawGrid() {
  const tiles = state.screen.images;
  const rebuilt = fill(grid, [state.view, tiles.map((tile) => tile.id)], () =>
    tiles.flatMap((tile, at) => [
      tile.section && tile.section !== tiles[at - 1]?.section && make("h2", {}, tile.section),
      tileElement(tile, at),
    ]),
  );
  if (rebuilt) {
    find("#sheet").scrollTop = 0;
    watchTiles();
  }
  grid.dataset.view = state.view;
  grid.ariaBusy = state.loading || state.settling;
  grid.classList.toggle("loading", state.loading);
  grid.querySelectorAll(".tile").forEach((element, at) => {
    const tile = tiles[at];
    element.ariaSelected = state.selected.includes(at);
    element.tabIndex = at === state.cursor ? 0 : -1;
    element.classList.toggle("out", tile.excluded);
    element.classList.toggle("due", isDue(tile));
    fill(element.lastChild, captionData(tile), () => caption(tile));
  });
}

export function drawLarge() {
  const tile = state.large && state.screen.images[state.cursor];
  find("#large").hidden = !tile;
  find("#sheet").hidden = Boolean(tile);
  if (!tile) return;
  state.visible.add(tile.id);
  const [image, src] = [find("#large img"), `images/${tile.id}?large=1`];
  // A new element, so that the last image never stands above this one's caption.
  if (image.getAttribute("src") !== src) image.replaceWith(make("img", { src, alt: tile.path }));
  const position = `${state.cursor + 1} of ${state.screen.images.length}`;
  fill(find("#large div"), [captionData(tile), position], () => [
    ...caption(tile),
    make("small", { className: "soft" }, `${tile.path} · ${position}`),
  ]);
}
