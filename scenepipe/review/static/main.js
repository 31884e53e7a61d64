// Starts the page, and keeps it up to date with the server.

import { ask, pause } from "./api.js";
import { drawClasses } from "./classes.js";
import { drawCommands } from "./commands.js";
import { drawHeader, drawMenu, drawNotices, drawParts, drawProgress, drawSheet } from "./frame.js";
import { load, openAddress, refresh, revisit } from "./navigation.js";
import { whenSaved } from "./saving.js";
import { fail, kept, onUpdate, state, update } from "./state.js";
import { drawGrid, drawLarge } from "./tiles.js";

onUpdate(drawHeader, drawMenu, drawProgress, drawNotices, drawSheet, drawParts);
onUpdate(drawGrid, drawLarge, drawClasses, drawCommands);

let drawnRevision = null;

async function countLost() {
  if (state.overview?.whole) update({ lost: await ask("lost") });
}

/** Where the tab was before a reload, or else at the first thing that is left to do. */
function start() {
  if (history.state?.screen.images.length) {
    state.large = kept.large ?? false;
    return revisit(history.state, { cursor: kept.cursor });
  }
  const { counts, has_run } = state.overview;
  const checking = counts.suspects ? "suspects" : has_run ? "mistakes" : "labelled";
  return openAddress(counts.open ? "active" : checking);
}

async function catchUp() {
  const [status, starting] = [await ask("status"), !state.overview];
  const resumed = state.offline || status.can_choose !== state.status?.can_choose;
  update({ status, offline: false });
  if (!status.revision || (state.unsaved.length && !starting)) return;
  const wasWhole = state.overview?.whole;
  const changed = status.revision !== drawnRevision;
  if (starting) update({ overview: await ask("overview") });
  else if (changed) await refresh();
  drawnRevision = status.revision;
  const mayHaveMore = changed && !state.screen.images.length && !state.seen.length;
  if (starting) await start();
  else if (state.loading ? resumed : mayHaveMore) await load();
  if (!wasWhole) await countLost();
}

addEventListener("popstate", ({ state: place }) => {
  if (!place) return openAddress();
  update({ large: false, loading: true, selected: [] });
  whenSaved().then(() => revisit(place));
});
// An editor or DVC can put back an older file while the user is in another window.
addEventListener("focus", () => countLost().catch(fail));

update();
for (;;) {
  await catchUp().catch(fail);
  await pause(state.status?.can_choose ? 1000 : 200);
}
