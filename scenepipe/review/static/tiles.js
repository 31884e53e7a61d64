// Draws the grid of images and the large view, and takes clicks on them.

import { accept } from "./deciding.js";
import { fill, find, make } from "./dom.js";
import { extendTo, focusCursor, select, toggle } from "./selection.js";
import { isDue, state, suggestionOf, update, view } from "./state.js";

const grid = find("#grid");
const inWords = (labels) => labels.join(", ") || "no label";
const chip = (className, text, title = text) =>
  make("span", { className: `chip ${className}`, title }, text);

/** Between two long lists of labels, only the difference can be taken in at a glance. */
function proposal(labels, suggestion) {
  if (state.overview?.exclusive || !labels) return inWords(suggestion);
  const only = (these, those, sign) => these.filter((n) => !those.includes(n)).map((n) => sign + n);
  const changes = [...only(suggestion, labels, "+"), ...only(labels, suggestion, "\u2212")];
  return inWords(changes.length ? changes : suggestion);
}

function caption(tile) {
  const suggestion = suggestionOf(tile);
  const changed = tile.given && inWords(tile.given) !== inWords(tile.labels ?? []);
  const decided = view().checks || view().browses ? tile.checked : !tile.given;
  return [
    changed && chip("former", inWords(tile.given)),
    tile.labels && chip(decided ? "decided" : "", inWords(tile.labels)),
    tile.excluded && chip("excluded", "excluded"),
    !tile.open && !tile.labels && !tile.excluded && chip("", "left unlabelled"),
    suggestion &&
      chip("suggestion", `${proposal(tile.labels, suggestion)}?`, `Accept ${inWords(suggestion)}`),
    tile.random && chip("random", "random", "Drawn at random, to measure the model"),
    tile.note && make("small", { className: "soft" }, tile.note),
  ];
}

function tileElement(tile, at) {
  const image = make("img", { src: `/images/${tile.id}`, alt: tile.path, draggable: false });
  const element = make(
    "div",
    { className: "tile", role: "option", title: tile.path },
    image,
    make("span", { className: "corner pick", title: "Select too", ariaHidden: "true" }, "✓"),
    make("span", { className: "corner zoom", title: "Large view", ariaHidden: "true" }, "+"),
    make("div", { className: "caption" }),
  );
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
  fill(grid, [state.view, tiles.map((tile) => tile.id)], () => {
    find("#sheet").scrollTop = 0;
    return tiles.flatMap((tile, at) => [
      tile.section && tile.section !== tiles[at - 1]?.section && make("h2", {}, tile.section),
      tileElement(tile, at),
    ]);
  });
  grid.dataset.view = state.view;
  grid.ariaBusy = state.loading;
  grid.querySelectorAll(".tile").forEach((element, at) => {
    const tile = tiles[at];
    element.ariaSelected = state.selected.includes(at);
    element.tabIndex = at === state.cursor ? 0 : -1;
    element.classList.toggle("out", tile.excluded);
    element.classList.toggle("due", isDue(tile));
    fill(element.lastChild, tile, () => caption(tile));
  });
}

export function drawLarge() {
  const tile = state.large && state.screen.images[state.cursor];
  find("#large").hidden = !tile;
  find("#sheet").hidden = Boolean(tile);
  if (!tile) return;
  const [image, src] = [find("#large img"), `/images/${tile.id}?large=1`];
  // A new element, so that the last image never stands above this one's caption.
  if (image.getAttribute("src") !== src) image.replaceWith(make("img", { src, alt: tile.path }));
  const position = `${state.cursor + 1} of ${state.screen.images.length}`;
  fill(find("#large div"), [tile, position], () => [
    ...caption(tile),
    make("small", { className: "soft" }, `${tile.path} · ${position}`),
  ]);
}
