// Chooses a part of a view: by a confusion matrix, by buttons, or from a list if there are many.

import { fill, find, make, number } from "./dom.js";
import { open } from "./places.js";
import { state } from "./state.js";

const MAX_SHOWN = 12;

function button(part, ...content) {
  const onclick = () => open(state.view, part.name);
  const ariaLabel = `${part.name}: ${part.count}`;
  return make(
    "button",
    { onclick, ariaLabel, title: part.name, ariaPressed: part.name === state.part },
    ...content,
  );
}

function buttons(parts) {
  return parts.map((part) => button(part, part.name, make("small", {}, number(part.count))));
}

function list(parts) {
  const options = parts.map(
    ({ name, count }) =>
      new Option(`${name} (${number(count)})`, name, false, name === state.part),
  );
  const onchange = (event) => open(state.view, event.target.value);
  return [make("select", { onchange, ariaLabel: "Part of this view" }, ...options)];
}

function matrix(parts, names) {
  const most = Math.max(1, ...parts.map((part) => part.count));
  const heading = (name, scope) => make("th", { scope, title: name }, name);

  function cell(label, answer) {
    const part = parts.find(({ cell }) => cell[0] === label && cell[1] === answer);
    if (!part) return make("td");
    const element = button(part, number(part.count));
    element.style.setProperty("--share", `${10 + (40 * part.count) / most}%`);
    return make("td", {}, element);
  }

  const top = make(
    "tr",
    {},
    heading("taken for →", "col"),
    ...names.map((name) => heading(name, "col")),
  );
  const rows = names.map((label) =>
    make("tr", {}, heading(label, "row"), ...names.map((answer) => cell(label, answer))),
  );
  return [make("table", {}, top, ...rows), make("h2", {}, state.part)];
}

export function drawParts() {
  const { parts } = state.screen;
  fill(find("#parts"), [state.view, state.part, parts], () => {
    const used = new Set(parts.flatMap((part) => part.cell ?? []));
    const names = [...used].sort((a, b) => a.localeCompare(b, "en", { numeric: true }));
    if (names.length && names.length <= MAX_SHOWN) return matrix(parts, names);
    return parts.length > MAX_SHOWN ? list(parts) : buttons(parts);
  });
}
