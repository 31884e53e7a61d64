// The list of classes, with its search and its number keys.

import { ask } from "./api.js";
import { canDecide, giveClass } from "./deciding.js";
import { fill, find, make, number } from "./dom.js";
import { focusCursor } from "./selection.js";
import { selectedTiles, state, update } from "./state.js";

export const search = find("#search");
const DIGITS = "1234567890";
// The class on each number key. A key changes only if all are taken and another class is used.
const keyed = JSON.parse(sessionStorage.getItem("keyed") ?? "[]");
const lastUsed = new Map();
let highlighted = 0;
let meant = null; // The class that the typed name may be a slip for.

const names = () => state.overview.classes.map((each) => each.name);
const plain = (text) => text.normalize("NFKD").replace(/\p{M}/gu, "").toLowerCase();

function assignKeys() {
  const all = names();
  const waiting = all.filter((name) => !keyed.includes(name));
  for (let key = 0; key < DIGITS.length; key++) {
    if (!all.includes(keyed[key])) keyed[key] = waiting.shift();
  }
  sessionStorage.setItem("keyed", JSON.stringify(keyed));
}

function options() {
  const typed = search.value.trim().normalize();
  if (!typed) return [...new Set([...keyed.filter(Boolean), ...names()])].map((name) => ({ name }));
  const place = (name) => plain(name).indexOf(plain(typed));
  const exact = (name) => name.normalize() === typed;
  const found = names().filter((name) => place(name) >= 0 || name === meant);
  found.sort((a, b) => exact(b) - exact(a) || place(a) - place(b) || a.length - b.length);
  return [
    ...found.map((name) => ({ name })),
    ...(found.some(exact) ? [] : [{ name: typed, isNew: true }]),
  ];
}

async function choose({ name, isNew }) {
  const tiles = selectedTiles();
  if (!tiles.length || !canDecide()) return;
  if (isNew && options().length === 1) {
    meant = await ask(`lookalike?name=${encodeURIComponent(name)}`).catch(() => null);
    if (meant) return update();
  }
  if (isNew) state.overview.classes.push({ name, count: 0 });
  assignKeys();
  if (!keyed.includes(name)) {
    const age = (each) => lastUsed.get(each) ?? 0;
    keyed[
      keyed.indexOf(keyed.reduce((oldest, each) => (age(each) <= age(oldest) ? each : oldest)))
    ] = name;
  }
  lastUsed.set(name, performance.now());
  leaveSearch();
  giveClass(name, tiles);
}

export function pressDigit(digit) {
  const name = keyed[DIGITS.indexOf(digit)];
  if (name) choose({ name });
}

function leaveSearch() {
  [search.value, highlighted, meant] = ["", 0, null];
  search.blur();
  update();
  focusCursor();
}

search.addEventListener("input", () => {
  [highlighted, meant] = [0, null];
  update();
});

search.addEventListener("keydown", (event) => {
  const [found, step] = [options(), { ArrowDown: 1, ArrowUp: -1 }[event.key]];
  if (event.isComposing) return;
  if (event.key === "Escape") leaveSearch();
  else if (event.key === "Enter" && search.value.trim()) choose(found[highlighted]);
  else if (step && search.value) highlighted = (highlighted + step + found.length) % found.length;
  else return;
  event.preventDefault();
  update();
  find("#classes .highlighted")?.scrollIntoView({ block: "nearest" });
});

function classButton(option) {
  const { name, isNew } = option;
  const words = isNew ? `Add “${name}”` : name === meant ? `Did you mean ${name}?` : name;
  return make(
    "button",
    { title: name, onclick: () => choose(option) },
    make("kbd", { ariaHidden: "true" }, DIGITS[keyed.indexOf(name)]),
    make("span", {}, words),
    make("small", { className: "soft" }),
  );
}

export function drawClasses() {
  search.disabled = !state.overview;
  if (!state.overview) return;
  assignKeys();
  const [found, tiles, list] = [options(), selectedTiles(), find("#classes")];
  const counts = new Map(state.overview.classes.map(({ name, count }) => [name, count]));
  fill(list, [found, keyed, meant], () => found.map(classButton));
  [...list.children].forEach((button, at) => {
    const { name, isNew } = found[at];
    if (!isNew) button.lastChild.textContent = number(counts.get(name));
    button.disabled = !tiles.length || !canDecide();
    button.ariaPressed = tiles.length > 0 && tiles.every((tile) => tile.labels?.includes(name));
    button.classList.toggle("highlighted", Boolean(search.value.trim()) && at === highlighted);
  });
}
