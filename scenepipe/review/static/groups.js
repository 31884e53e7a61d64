// Chooses a part of a view: by a confusion matrix, by buttons, or from a list if there are many.

import { fill, find, make, number } from "./dom.js";
import { open } from "./places.js";
import { state } from "./state.js";

const MAX_SHOWN = 12;

function button(group, ...content) {
  const onclick = () => open(state.view, group.name);
  const ariaLabel = `${group.name}: ${group.count}`;
  return make(
    "button",
    { onclick, ariaLabel, title: group.name, ariaPressed: group.name === state.group },
    ...content,
  );
}

function buttons(groups) {
  return groups.map((group) => button(group, group.name, make("small", {}, number(group.count))));
}

function list(groups) {
  const options = groups.map(
    ({ name, count }) =>
      new Option(`${name} (${number(count)})`, name, false, name === state.group),
  );
  const onchange = (event) => open(state.view, event.target.value);
  return [make("select", { onchange, ariaLabel: "Part of this view" }, ...options)];
}

function matrix(groups, names) {
  const most = Math.max(...groups.map((group) => group.count));
  const heading = (name, scope) => make("th", { scope, title: name }, name);

  function cell(label, answer) {
    const group = groups.find(({ cell }) => cell[0] === label && cell[1] === answer);
    if (!group) return make("td");
    const element = button(group, number(group.count));
    element.style.setProperty("--share", `${10 + (40 * group.count) / most}%`);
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
  return [make("table", {}, top, ...rows), make("h2", {}, state.group)];
}

export function drawGroups() {
  const groups = state.screen.groups.filter((group) => group.name);
  fill(find("#groups"), [state.view, state.group, groups], () => {
    const used = new Set(groups.flatMap((group) => group.cell ?? []));
    const names = [...used].sort((a, b) => a.localeCompare(b, "en", { numeric: true }));
    if (names.length && names.length <= MAX_SHOWN) return matrix(groups, names);
    return groups.length > MAX_SHOWN ? list(groups) : buttons(groups);
  });
}
