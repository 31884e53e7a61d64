// Every command, with its keys and when it applies. Letters are left free for typing a class.

import { search, takesKey } from "./classes.js";
import { accept, exclude, finish, giveNone, keep, rest, takeBack } from "./decisions.js";
import { find, number } from "./dom.js";
import { nextScreen, open } from "./navigation.js";
import { redo, undo, whenSaved } from "./saving.js";
import { inNextRow, moveTo, selectAll } from "./selection.js";
import { selectedTiles, state, suggestionOf, view } from "./state.js";
import { enlarge } from "./tiles.js";

const hasImages = () => !state.loading && state.screen.images.length > 0;
const canChoose = () => !state.loading && !state.screen.locked;
const hasSelection = () => canChoose() && state.selected.length > 0;
const canGoBack = () => state.seen.length > 0 || state.view === "similar";
const step = (keys, target) => ({
  keys,
  when: hasImages,
  run: (event) => moveTo(target(), event.shiftKey && !state.large),
});

function escape() {
  if (state.large) enlarge();
  else if (state.selected.length > 1) moveTo(state.cursor);
  else if (state.view === "similar") history.back();
}

const COMMANDS = {
  accept: { keys: ["Enter"], when: hasSelection, run: () => accept() },
  keep: { keys: ["="], when: hasSelection, run: keep },
  exclude: { keys: ["Delete", "Backspace"], when: hasSelection, run: exclude },
  none: { keys: ["-"], when: () => hasSelection() && !state.overview.exclusive, run: giveNone },
  takeBack: {
    keys: ["Shift+Delete"],
    when: () => hasSelection() && selectedTiles().some((tile) => tile.decided),
    run: takeBack,
  },
  finish: {
    keys: ["Shift+Enter"],
    when: () => canChoose() && !state.large && rest().length > 0,
    run: finish,
  },
  similar: {
    keys: ["."],
    when: () => hasImages() && canChoose(),
    run: () => open("similar", state.screen.images[state.cursor].id),
  },
  enlarge: { keys: [" "], when: hasImages, run: enlarge },
  all: { keys: ["Ctrl+a"], when: () => hasImages() && !state.large, run: selectAll },
  previous: step(["ArrowLeft"], () => state.cursor - 1),
  following: step(["ArrowRight"], () => state.cursor + 1),
  up: step(["ArrowUp"], () => inNextRow(-1)),
  down: step(["ArrowDown"], () => inNextRow(1)),
  first: step(["Home"], () => 0),
  last: step(["End"], () => state.screen.images.length - 1),
  next: { keys: ["]", "PageDown"], when: hasImages, run: () => whenSaved().then(nextScreen) },
  back: { keys: ["[", "PageUp"], when: canGoBack, run: () => history.back() },
  again: { keys: [], when: () => state.seen.length > 0, run: () => open(state.view, state.part) },
  undo: { keys: ["Ctrl+z"], when: () => [...state.undoable, ...state.unsaved].length, run: undo },
  redo: { keys: ["Ctrl+Shift+z", "Ctrl+y"], when: () => state.redoable.length > 0, run: redo },
  find: { keys: ["/"], when: () => true, run: () => search.focus() },
  escape: { keys: ["Escape"], when: () => true, run: escape },
  help: { keys: ["?"], when: () => true, run: () => find("#help").showModal() },
};

function keyName({ key, ctrlKey, metaKey, altKey, shiftKey }) {
  // AltGr, which some keyboards need for a bracket, arrives as Ctrl and Alt.
  if ((ctrlKey || metaKey) && !altKey)
    return `Ctrl+${shiftKey ? "Shift+" : ""}${key.toLowerCase()}`;
  if (shiftKey && ["Delete", "Backspace"].includes(key)) return "Shift+Delete";
  return shiftKey && key === "Enter" ? "Shift+Enter" : key;
}

addEventListener("keydown", (event) => {
  const name = keyName(event);
  const pressesControl = event.target.matches("button, a") && [" ", "Enter"].includes(name);
  const browsersOwn = event.altKey && name.length > 1;
  if (name === "Shift" || event.target.closest("input, select, dialog")) return;
  if (takesKey(name) || pressesControl || browsersOwn) return;
  const command = Object.values(COMMANDS).find(({ keys }) => keys.includes(name));
  if (!command) return;
  event.preventDefault();
  if (command.when()) command.run(event);
});

const buttons = document.querySelectorAll("[data-do]");
for (const button of buttons) button.addEventListener("click", COMMANDS[button.dataset.do].run);

export function drawCommands() {
  for (const button of buttons) button.disabled = !COMMANDS[button.dataset.do].when();
  const button = (name) => find(`[data-do=${name}]`);
  const count = number(rest().length);
  button("finish").firstChild.textContent = view().checks
    ? `Keep the ${count} left`
    : `Accept ${count}`;
  button("finish").hidden = !rest().length;
  button("again").hidden =
    button("again").disabled || view().browses || !state.overview?.counts[view().count];
  button("none").hidden = state.overview?.exclusive ?? true;
  const unlabelled = selectedTiles().some((tile) => !tile.labels && !tile.given);
  button("keep").firstChild.textContent = unlabelled ? "Leave " : "Keep ";
  button("keep").title =
    `${unlabelled ? "Leave it unlabelled" : "Keep its label"}, and do not offer it again`;
  button("accept").disabled ||= !selectedTiles().some(suggestionOf);
  find("#selection strong").textContent = `${state.selected.length} selected`;
}
