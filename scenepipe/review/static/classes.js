// The list of classes, with its search, its number keys, and the dialog that edits a class.

import { ask } from "./api.js";
import { canDecide, exclude, giveClass } from "./decisions.js";
import { answerOf, fill, find, images, make, number } from "./dom.js";
import { open } from "./navigation.js";
import { save, undo } from "./saving.js";
import { focusCursor, settle } from "./selection.js";
import { selectedTiles, state, update } from "./state.js";

export const search = find("#search");
const DIGITS = "1234567890";
const FILE_NAME = /\.(jpe?g|png|tiff?|bmp|gif|webp|avif|hei[cf]|dcm|p[bgp]m|jp2)$/i;
const TYPING_GAP = 400; // Milliseconds after a digit in which more text makes it part of a name.
let highlighted = null; // Until the arrows choose an option, Enter takes the text as it is typed.
let lookalike = null; // The class that the typed name may be a typo for.
let numberKey = null; // The step that a number key has just made, and the text from that key on.
const NEW_WORD = /^\d\/?\p{L}{3}/u; // After a number key, as opposed to `3/4 sleeve` or `2nd`.
const lastStep = () => [...state.undoable, ...state.unsaved].at(-1);

const names = () => state.overview?.classes.map((each) => each.name) ?? [];
const plain = (text) => text.normalize("NFKD").replace(/\p{M}/gu, "").toLowerCase();
const typed = () => search.value.trim().normalize();

/** The class on each digit. It follows from the list alone, so all tabs agree. */
function keys() {
  const all = names();
  const waiting = all.filter((name) => !/^\d$/.test(name));
  const keyed = [...DIGITS].map((digit) => [digit, all.includes(digit) ? digit : waiting.shift()]);
  // A digit that begins a class's name is for typing that name.
  const begins = (digit) => all.some((name) => name !== digit && name.startsWith(digit));
  return new Map(keyed.filter(([digit, name]) => name && !begins(digit)));
}

function give(name) {
  if (!state.selected.length || !canDecide()) return;
  if (!names().includes(name)) state.overview.classes.push({ name, count: 0 });
  leaveSearch();
  giveClass(name);
}

function excludeSelected() {
  if (!state.selected.length || !canDecide()) return;
  leaveSearch();
  exclude();
}

function findImages(text) {
  leaveSearch();
  open("named", text);
}

/** A slow typist's first digit acts as a number key, and the rest arrives as a new name. */
function withNumberKey(text) {
  if (!numberKey || numberKey.step !== lastStep()) return [];
  const name = numberKey.text + text;
  const run = async () => {
    leaveSearch();
    await undo();
    await settle();
    give(name);
  };
  return [{ words: `“${name}”, and undo key ${name[0]}`, run, likely: !NEW_WORD.test(name) }];
}

/** The first is what the text says, letter for letter. */
function options() {
  const text = typed();
  const option = (name) => ({ name, words: name, run: () => give(name) });
  if (!text) return names().map(option);
  const place = (name) => plain(name).indexOf(plain(text));
  const exact = names().find((name) => name.normalize() === text);
  const others = names()
    .filter((name) => name !== exact && (place(name) >= 0 || name === lookalike))
    .sort((a, b) => place(a) - place(b) || a.length - b.length)
    .map((name) => ({ ...option(name), likely: place(name) === 0 || name === lookalike }));
  const finding = { words: `Find images named “${text}”`, run: () => findImages(text) };
  const excluding = { words: "Exclude", run: excludeSelected };
  const adding = { words: `Add “${text}”`, run: () => give(text), isNew: true };
  if (exact) return [option(exact), ...others, finding];
  if (/^\(?exclude\)?$/i.test(text)) return [excluding, ...others];
  if (lookalike === "exclude") others.unshift({ ...excluding, likely: true });
  if (FILE_NAME.test(text)) return [finding, ...others, adding];
  return [adding, ...others, ...withNumberKey(text), finding];
}

/** A new name that may be cut short, or a typo for a class, takes a second Enter. */
async function enter() {
  if (highlighted === null && options()[0].isNew) {
    const text = typed();
    const found = await ask(`lookalike?name=${encodeURIComponent(text)}`).catch(() => null);
    if (typed() !== text) return;
    lookalike = found;
    const likely = options().findIndex((option) => option.likely);
    if (likely > 0) {
      search.select();
      return highlight(likely);
    }
  }
  options()[highlighted ?? 0].run();
}

function highlight(position) {
  highlighted = (position + options().length) % options().length;
  update();
  find("#classes .highlighted")?.scrollIntoView({ block: "nearest" });
}

function leaveSearch() {
  [search.value, highlighted, lookalike, numberKey] = ["", null, null, null];
  search.blur();
  update();
  focusCursor();
}

search.addEventListener("input", () => {
  [highlighted, lookalike] = [null, null];
  update();
});

search.addEventListener("keydown", (event) => {
  const step = { ArrowDown: 1, ArrowUp: -1 }[event.key];
  if (event.isComposing) return;
  if (event.key === "Escape") leaveSearch();
  else if (event.key === "Enter" && typed()) enter();
  else if (step && typed()) highlight((highlighted ?? 0) + step);
  else return;
  event.preventDefault();
});

let digits = ""; // Pressed, but not yet known to be keys and not text.
let tooEarly = false; // The first of them came before the screen could be seen.
let timer = 0;

/** The waiting digits were keys. */
function applyDigits() {
  const [pressed, keyed] = [digits, keys()];
  digits = "";
  for (const digit of tooEarly ? "" : pressed) {
    const before = lastStep();
    if (keyed.has(digit)) give(keyed.get(digit));
    if (lastStep() !== before) numberKey = { step: lastStep(), text: digit };
  }
  if (pressed) update();
}

/** Whether a key outside the search is a number key, or text for the search, as in `3/4 sleeve`. */
export function takesKey(key) {
  clearTimeout(timer);
  if (keys().has(key)) {
    if (!digits) tooEarly = !canDecide();
    digits += key;
    timer = setTimeout(applyDigits, TYPING_GAP);
  } else if ((digits ? /^[^=[\]?]$/u : /^[\p{L}\d]$/u).test(key) || key === "Process") {
    [search.value, digits] = [search.value + digits, ""];
    search.focus(); // The key itself lands there.
  } else {
    applyDigits();
    if (numberKey && key.length === 1) numberKey.text += key; // Such as the slash of `3/4`.
    else numberKey = null;
    return false;
  }
  update();
  return true;
}

function endTyping() {
  applyDigits();
  numberKey = null;
}

addEventListener("pointerdown", endTyping, { capture: true });

async function editClass(name) {
  const [dialog, field] = [find("#edit"), find("#edit input")];
  const { count } = state.overview.classes.find((each) => each.name === name);
  const newName = () => field.value.trim().normalize();
  field.oninput = () => {
    const merges = newName() !== name && names().includes(newName());
    find("#edit [value=rename]").textContent = merges ? `Merge into ${newName()}` : "Rename";
    find("#edit [value=rename]").disabled = !newName() || newName() === name;
  };
  field.value = name;
  field.oninput();
  find("#edit h2").textContent = `${name}: ${images(count)}`;
  const answered = answerOf(dialog);
  field.select();
  const answer = await answered;
  if (answer === "rename") save("class", { name, new_name: newName() }, `${name} → ${newName()}`);
  if (answer === "remove") save("class", { name, new_name: null }, `Removed ${name}`);
  focusCursor();
}

function classRow({ name, words, run }, keyed) {
  const [digit] = [...keyed].find(([, each]) => each === name) ?? [];
  const giving = make(
    "button",
    { className: "give", title: words, onclick: run },
    make("kbd", { ariaHidden: "true" }, digit),
    make("span", {}, words),
    make("small", { className: "soft" }),
  );
  const label = `Rename, merge or remove ${name}`;
  const editing = { className: "edit", title: label, ariaLabel: label };
  return make(
    "div",
    {},
    giving,
    name && make("button", { ...editing, onclick: () => editClass(name) }, "⋯"),
  );
}

export function drawClasses() {
  search.disabled = !state.overview;
  if (!state.overview) return;
  const [found, keyed, tiles] = [options(), keys(), selectedTiles()];
  const counts = new Map(state.overview.classes.map(({ name, count }) => [name, count]));
  fill(find("#classes"), [found, [...keyed]], () => found.map((each) => classRow(each, keyed)));
  document.querySelectorAll("#classes .give").forEach((button, at) => {
    const { name, isNew } = found[at];
    if (name) button.lastChild.textContent = number(counts.get(name));
    button.disabled = Boolean(name || isNew) && (!tiles.length || Boolean(state.screen.locked));
    button.ariaPressed = tiles.length > 0 && tiles.every((tile) => tile.labels?.includes(name));
    const waits = name && name === keyed.get(digits.at(-1));
    button.classList.toggle("highlighted", Boolean(typed() ? at === (highlighted ?? 0) : waits));
  });
  find("#question").hidden = highlighted === null || !found[highlighted]?.likely;
}
