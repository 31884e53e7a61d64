// Sends decisions one after another, and keeps trying while the server is away.

import { Unreachable, ask, pause } from "./api.js";
import { here, refresh, show } from "./places.js";
import { fail, state, update } from "./state.js";

const KEPT_OVER_RELOAD = 30;
let queue = Promise.resolve();

/** Resolves to whether the work was done. */
function inTurn(work) {
  update({ unsaved: state.unsaved + 1, edits: state.edits + 1, error: "" });
  queue = queue
    .then(work)
    .then(
      () => true,
      (error) => fail(error),
    )
    .finally(() => {
      update({ unsaved: state.unsaved - 1, edits: state.edits + 1 });
      if (!state.unsaved) refresh().catch(fail);
    });
  return queue;
}

export const whenSaved = () => queue.then(() => true);

async function deliver(route, body) {
  for (;;) {
    try {
      return await ask(route, body);
    } catch (error) {
      if (!(error instanceof Unreachable)) throw error;
      fail(error);
      await pause(500);
    }
  }
}

async function send(step) {
  const batch = crypto.randomUUID();
  await deliver("decide", { batch, verdicts: step.verdicts });
  update({ undoable: [...state.undoable, { ...step, batch }], said: step.words });
}

export function save(verdicts, words) {
  const step = { verdicts, words, place: here() };
  return inTurn(async () => {
    await send(step);
    update({ redoable: [] });
  });
}

const revisit = (step) =>
  show(
    step.place,
    step.verdicts.map((verdict) => verdict.id),
  );

export const undo = () =>
  inTurn(async () => {
    const step = state.undoable.pop();
    if (!step) return;
    const undone = await deliver("undo", { batch: step.batch });
    const rest = undone < step.verdicts.length ? ", but for later decisions" : "";
    update({ redoable: [...state.redoable, step], said: `Undone${rest}: ${step.words}` });
    revisit(step);
  });

export const redo = () =>
  inTurn(async () => {
    const step = state.redoable.pop();
    if (!step) return;
    await send(step);
    revisit(step);
  });

export const restore = () =>
  inTurn(async () => {
    await deliver("restore", {});
    update({ lost: 0 });
  });

addEventListener("beforeunload", (event) => state.unsaved && event.preventDefault());
addEventListener("pagehide", () => {
  const latest = state.undoable.slice(-KEPT_OVER_RELOAD);
  const light = latest.map((step) => ({ ...step, place: { ...step.place, seen: [] } }));
  sessionStorage.removeItem("undoable"); // So that no older list stays if this one is too large.
  sessionStorage.setItem("undoable", JSON.stringify(light));
});
