// Starts the page, and keeps it up to date with the server.

import { ask, pause } from "./api.js";
import { drawClasses } from "./classes.js";
import { drawCommands } from "./commands.js";
import { drawHeader, drawMenu, drawNotices, drawProgress, drawSheet } from "./frame.js";
import { drawGroups } from "./groups.js";
import { load, openAddress, refresh, show } from "./places.js";
import { fail, onUpdate, state, update } from "./state.js";
import { drawGrid, drawLarge } from "./tiles.js";

onUpdate(drawHeader, drawMenu, drawProgress, drawNotices, drawSheet, drawGroups);
onUpdate(drawGrid, drawLarge, drawClasses, drawCommands);

let drawnRevision = null;

async function countLost() {
  if (state.overview?.whole) update({ lost: await ask("lost") });
}

async function catchUp() {
  const [status, starting] = [await ask("status"), !state.overview];
  const resumed = state.offline || status.can_choose !== state.status?.can_choose;
  update({ status, offline: false });
  if (!status.revision || state.unsaved) return;
  const wasWhole = state.overview?.whole;
  const changed = status.revision !== drawnRevision;
  if (changed) await refresh();
  drawnRevision = status.revision;
  if (starting) {
    const { counts, has_run } = state.overview;
    await openAddress(
      counts.suspects ? "suspects" : counts.open ? "teaching" : has_run ? "mistakes" : "labelled",
    );
  } else if (
    state.loading ? resumed : changed && !state.screen.images.length && !state.seen.length
  ) {
    await load();
  }
  if (!wasWhole) await countLost();
}

addEventListener("popstate", ({ state: place }) => {
  if (!place) return openAddress();
  update({ large: false });
  show(place);
  refresh().catch(fail);
});
// An editor or DVC can put back an older file while the user is in another window.
addEventListener("focus", () => countLost().catch(fail));

update();
for (;;) {
  await catchUp().catch(fail);
  await pause(state.status?.can_choose ? 1000 : 200);
}
