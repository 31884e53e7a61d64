// Draws what stands around the images: the menu, the counts, the notices and a view's parts.

import { fill, find, images, make, number, percent } from "./dom.js";
import { open } from "./navigation.js";
import { restore } from "./saving.js";
import { state, view } from "./state.js";
import { VIEWS } from "./views.js";

const MAX_PROBLEMS = 5;
const MAX_PARTS = 12; // As buttons, or on a side of the matrix.

function menuLink(name) {
  const onclick = (event) => {
    if (event.ctrlKey || event.metaKey) return; // A new tab.
    event.preventDefault();
    open(name);
    if (name === "named") find("#find input").focus();
  };
  return make("a", { href: `#${name}`, onclick }, VIEWS[name].title, make("small"));
}

export function drawMenu() {
  if (!state.overview) return;
  const { to_label, counts } = state.overview;
  const forLabelling = (name) => VIEWS[name].menu === "Label" || name === "unlabelled";
  const names = Object.keys(VIEWS).filter(
    (name) => VIEWS[name].menu && (to_label || !forLabelling(name)),
  );
  fill(find("#views"), names, () =>
    names.flatMap((name, at) => [
      VIEWS[name].menu !== VIEWS[names[at - 1]]?.menu && make("h2", {}, VIEWS[name].menu),
      menuLink(name),
    ]),
  );
  document.querySelectorAll("#views a").forEach((link, at) => {
    const count = counts[VIEWS[names[at]].count];
    const current = names[at] === state.view;
    if (current && !link.ariaCurrent) link.scrollIntoView({ block: "nearest", inline: "center" });
    link.ariaCurrent = current ? "page" : null;
    link.lastChild.textContent = count ? number(count) : "";
  });
}

const isHeld = () => state.unsaved.length > 0 && Boolean(state.offline || state.refusal);

function savedInWords() {
  if (isHeld()) return `${number(state.unsaved.length)} not saved`;
  if (state.unsaved.length) return "Saving…";
  return !state.error && state.said ? `Saved. ${state.said}` : "";
}

export function drawHeader() {
  const decided = state.overview?.counts.decided;
  find("#done").textContent = state.overview ? `${number(decided)} decided` : "";
  find("#saved").textContent = savedInWords();
  find("#saved").className = isHeld() || state.error ? "wrong" : "soft";
}

export function drawProgress() {
  const progress = state.status ? state.status.progress : { step: "Starting" };
  find("#progress").hidden = !progress;
  if (!progress) return;
  const { step, done, total } = progress;
  const sample = state.overview?.whole === false ? ". You can start on a sample" : "";
  find("#progress label").textContent =
    (total ? `${step}: ${number(done)} of ${images(total)}` : step) + sample;
  if (total) find("#bar").value = done / total;
  else find("#bar").removeAttribute("value");
}

export function drawNotices() {
  const problems = state.overview?.problems.filter((each) => each !== state.refusal) ?? [];
  const waiting = state.unsaved.length
    ? ` Keep this tab open: ${state.unsaved.length} of your decisions will be saved then.`
    : "";
  const sentences = [
    state.offline &&
      `The server does not answer. Start \`scenepipe review\` again, and this page goes on.${waiting}`,
    state.refusal && `Not saved. ${state.refusal}${waiting}`,
    state.error,
    state.status?.notice,
    problems.length &&
      [
        "`dvc repro` will stop until you mend corrections.csv:",
        ...problems.slice(0, MAX_PROBLEMS),
      ].join("\n"),
  ].filter(Boolean);
  const notice = (...content) => make("p", { className: "notice" }, ...content);
  fill(find("#notices"), [sentences, state.lost], () => [
    ...sentences.map((sentence) => notice(...withCode(sentence))),
    state.lost &&
      notice(
        `corrections.csv lacks ${number(state.lost)} of the decisions that it once had. `,
        make("button", { onclick: restore }, "Put them back"),
        ...withCode(" If you removed them on purpose, run `scenepipe corrections forget`."),
      ),
  ]);
}

const withCode = (text) =>
  text.split("`").map((part, at) => (at % 2 ? make("code", {}, part) : part));

function accuracyInWords({ accuracy }) {
  if (!accuracy) return ["The accuracy to expect will show after a few random images."];
  const { right, tested, low, high } = accuracy;
  return [
    make("strong", {}, `Expect ${percent(low)} to ${percent(high)} right.`),
    ` The model gets ${number(right)} of the ${number(tested)} random images (${percent(right / tested)}).`,
  ];
}

find("#find").addEventListener("submit", (event) => {
  const field = find("#find input");
  event.preventDefault();
  field.blur();
  open("named", field.value.trim());
});

export function drawSheet() {
  const { overview, screen } = state;
  if (!overview) return;
  const { title, hint, firstHint, lockedHint, empty, beforeRun, menu } = view();
  find("#title").textContent = title;
  find("#hint").textContent =
    (screen.locked && lockedHint) || (!overview.classes.length && firstHint) || hint;
  find("#find").hidden = state.view !== "named";
  if (document.activeElement !== find("#find input")) find("#find input").value = state.part;
  find("#accuracy").hidden = menu !== "Label";
  fill(find("#accuracy"), overview.accuracy, () => accuracyInWords(overview));

  const files = screen.files ?? [];
  find("#skipped").hidden = !files.length;
  fill(find("#skipped"), files, () =>
    files.map((cells) => make("tr", {}, ...cells.map((cell) => make("td", {}, cell)))),
  );
  const cannotTell = state.view === "suspects" && overview.audit_notice;
  const nothing = cannotTell || (!overview.has_run && beforeRun) || empty;
  const unasked = state.view === "named" && !state.part;
  find("#empty").hidden = state.loading || unasked || screen.images.length + files.length > 0;
  fill(find("#empty span"), nothing, () => withCode(nothing));
}

// Chooses a part of a view: by a confusion matrix, by buttons, or from a list if there are many.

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
    if (names.length && names.length <= MAX_PARTS) return matrix(parts, names);
    return parts.length > MAX_PARTS ? list(parts) : buttons(parts);
  });
}
