// Sends steps one after another. One that cannot be saved yet is held, and tried again.

import { Unavailable, ask, pause } from "./api.js";
import { answerOf, fill, find, images, inWords, make } from "./dom.js";
import { here, refresh, revisit } from "./navigation.js";
import { fail, kept, state, update } from "./state.js";

const MAX_SHOWN = 24;
let queue = Promise.resolve(true);

/** Resolves to whether the work was done. The tiles are then drawn from what the file holds. */
function inTurn(step, work) {
  update({ unsaved: [...state.unsaved, step], edits: state.edits + 1, error: "" });
  queue = queue.then(async () => {
    const done = await work().catch(fail);
    // A step that failed counts as unsaved until its tiles are put right.
    if (!done && state.overview) await revisit(here(), { ids: step.ids });
    update({ unsaved: state.unsaved.filter((each) => each !== step), edits: state.edits + 1 });
    if (!state.unsaved.length) refresh().catch(fail);
    return Boolean(done);
  });
  return queue;
}

export const whenSaved = () => queue.then(() => true);

async function deliver(route, body) {
  for (;;) {
    try {
      const answer = await ask(route, body);
      update({ refusal: "" });
      return answer;
    } catch (error) {
      update({ refusal: error instanceof Unavailable ? error.message : "" });
      if (!(error instanceof Unavailable)) throw error;
      fail(error);
      await pause(500);
    }
  }
}

/** Resolves to "change", "spare" or, if the user cancels, "". */
function askAboutDuplicates(effects, step) {
  const words = (labels) => (labels ? inWords(labels) : "excluded");
  const entry = ({ id, path, note, before, after }) =>
    make(
      "li",
      {},
      make("img", { src: `images/${id}`, alt: "" }),
      make("strong", {}, `${words(before)} → ${words(after)}`),
      make("small", { className: "soft" }, path, note && ` · ${note}`),
    );
  const count = images(effects.length);
  find("#duplicates h2").textContent = `This would also change ${count}, as a duplicate`;
  fill(find("#duplicates ul"), effects, () => effects.slice(0, MAX_SHOWN).map(entry));
  find("#duplicates [value=spare]").hidden = step.body.verdicts[0].action === "take back";
  return answerOf(find("#duplicates"));
}

async function send(step) {
  let { words } = step;
  const effects = await deliver(step.route, step.body);
  if (effects.length) {
    const duplicates = await askAboutDuplicates(effects, step);
    if (!duplicates) return update({ said: "" });
    await deliver(step.route, { ...step.body, duplicates });
    if (duplicates === "change") words += ` and ${effects.length} more`;
  }
  update({ undoable: [...state.undoable, step], said: words });
  return true;
}

/** `words` describe the step in the header, and `ids` are its tiles. */
export function save(route, body, words, ids = []) {
  const name = crypto.getRandomValues(new Uint32Array(4)).join("-");
  const step = { route, body: { ...body, step: name }, words, ids, place: here() };
  state.redoable = [];
  return inTurn(step, () => send(step));
}

export const undo = () =>
  inTurn({}, async () => {
    const step = state.undoable.pop();
    if (!step) return true;
    const whole = await deliver("undo", { step: step.body.step });
    const said = `Undone${whole ? "" : ", but for later decisions"}: ${step.words}`;
    update({ redoable: [...state.redoable, step], said });
    await revisit(step.place, step);
    return true;
  });

export const redo = () =>
  inTurn({}, async () => {
    const step = state.redoable.pop();
    if (step && (await send(step))) await revisit(step.place);
    return true;
  });

export const restore = () =>
  inTurn({}, async () => {
    const restored = await deliver("restore", {});
    update({ lost: 0, said: `Put back ${images(restored)}` });
    return true;
  });

for (const step of kept.unsaved ?? []) inTurn(step, () => send(step));
addEventListener("beforeunload", (event) => state.unsaved.length && event.preventDefault());
