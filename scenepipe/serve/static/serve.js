// Sends images to the server, and shows their answers and heat maps. Names are only ever text.
const SHOWN_CLASSES = 8;
const MAX_IMAGES = 200;
const $ = (id) => document.getElementById(id);
const fromTemplate = (id) => $(id).content.firstElementChild.cloneNode(true);

let token = "";  // Kept nowhere else, so it is gone with the tab.
let model = {};
let images = [];  // Each is a name and a file.

// A job cancels the one of its kind before it, whose answer could otherwise come later.
const jobs = {};

function restart(kind) {
  jobs[kind]?.abort();
  jobs[kind] = new AbortController();
  return jobs[kind].signal;
}

async function ask(path, options = {}) {
  const headers = token ? { Authorization: `Bearer ${token}` } : {};
  const response = await fetch(path, { ...options, headers }).catch(() => {
    throw new Error("The server cannot be reached.");
  });
  if (response.ok) return response;
  const refusal = await response.json().catch(() => ({}));
  throw new Error((refusal[0] ?? refusal).error ?? `The server answered ${response.status}.`);
}

async function connect() {
  const health = await (await ask("health")).json();
  const changed = health.sha256 !== model.sha256;
  model = health;
  const locked = !model.classes;
  $("unlock").hidden = !locked;
  $("drop").hidden = locked;
  $("model").textContent = locked ? "" : `${model.classes.length} classes · model ${model.sha256.slice(0, 12)}`;
  if (locked) $("token").focus();
  if (changed) classify(locked ? [] : images);
}

// The server may have been started again with another model, whose answers must not mix with these.
async function send(path, file, signal) {
  await connect();
  await file.slice(0, 1).arrayBuffer().catch(() => {
    throw new Error("The browser cannot read this file.");
  });
  return ask(path, { method: "POST", body: file, signal });
}

// Rounding must not turn a probability into a certainty.
function percent(share) {
  return share > 0.999 ? ">99.9%" : share < 0.001 ? "<0.1%" : `${(100 * share).toFixed(1)}%`;
}

function display(image, blob) {
  URL.revokeObjectURL(image.src);
  image.src = URL.createObjectURL(blob);
}

function press(button) {
  for (const other of button.parentNode.children) other.setAttribute("aria-pressed", other === button);
}

// One request for each image, so that no limit on a request's size refuses the rest.
async function classify(given) {
  const signal = restart("classify");
  restart("explain");
  images = given;
  const taken = given.slice(0, MAX_IMAGES);
  for (const old of $("images").querySelectorAll("img")) URL.revokeObjectURL(old.src);
  const tiles = taken.map(imageTile);
  $("images").replaceChildren(...tiles);
  $("images").hidden = taken.length < 2;
  $("result").hidden = true;
  const tooMany = `This page takes the first ${MAX_IMAGES} of these ${given.length} files. The command scenepipe predict takes them all.`;
  $("problem").textContent = taken.length < given.length ? tooMany : "";

  let answered = 0;
  for (const [index, image] of taken.entries()) {
    $("progress").textContent = `Looking at ${image.name} (${index + 1} of ${taken.length})…`;
    try {
      const [answer] = await (await send("predict", image.file, signal)).json();
      showAnswer(tiles[index], image, answer);
      if (++answered === 1) tiles[index].click();
    } catch (error) {
      if (signal.aborted) return;
      showError(tiles[index], error);
      if (taken.length === 1) $("problem").textContent = `${image.name}: ${error.message}`;
    }
  }
  $("progress").textContent = given.length > 1 ? `Answered ${answered} of ${given.length} files.` : "";
}

function imageTile({ name, file }) {
  const tile = fromTemplate("tile");
  const thumbnail = tile.querySelector("img");
  thumbnail.onerror = () => (thumbnail.hidden = true);
  display(thumbnail, file);
  tile.querySelector(".name").textContent = name;
  return tile;
}

const labelsOf = (answer) => answer.labels.join(", ") || "No label";

function showAnswer(tile, image, answer) {
  tile.querySelector(".answer").textContent = labelsOf(answer);
  tile.querySelector(".note").textContent = percent(answer.confidence) + (answer.unfamiliar ? ", unfamiliar" : "");
  tile.disabled = false;
  tile.onclick = () => {
    press(tile);
    showDetails(image, answer);
  };
}

function showError(tile, error) {
  tile.classList.add("wrong");
  tile.querySelector(".answer").textContent = "No answer";
  tile.querySelector(".note").textContent = error.message;
}

function showDetails({ name, file }, answer) {
  const meaning = model.task === "multi" ? " in its least certain label, present or absent" : "";
  $("answer").textContent = labelsOf(answer);
  $("detail").textContent = `${percent(answer.confidence)} confident${meaning} · ${name}`;
  $("unfamiliar").hidden = !answer.unfamiliar;
  $("original").hidden = false;
  display($("image"), file);

  const predicted = (name) => answer.labels.includes(name);
  const ranked = Object.entries(answer.probabilities)
    .sort(([a, first], [b, second]) => predicted(b) - predicted(a) || second - first)
    .slice(0, Math.max(SHOWN_CLASSES, answer.labels.length));
  const rows = ranked.map(([name, share]) => classRow(file, name, share, predicted(name)));
  $("classes").replaceChildren(...rows);
  $("result").hidden = false;
  rows[0].click();
}

function classRow(file, name, share, predicted) {
  const row = fromTemplate("class-row");
  row.classList.toggle("predicted", predicted);
  row.querySelector(".name").textContent = name;
  row.querySelector(".share").textContent = percent(share);
  row.querySelector("progress").value = share;
  row.onclick = () => {
    press(row);
    explain(file, name);
  };
  return row;
}

async function explain(file, name) {
  const signal = restart("explain");
  const [image, caption] = [$("heat-map"), $("heat-caption")];
  image.hidden = true;
  caption.textContent = `Drawing the heat map of ${name}…`;
  try {
    const response = await send(`explain?${new URLSearchParams({ class: name })}`, file, signal);
    display(image, await response.blob());
    caption.textContent = `Heat map of ${name}.`;
    image.alt = response.headers.get("X-Verdict");
    image.hidden = false;
  } catch (error) {
    if (!signal.aborted) caption.textContent = `No heat map: ${error.message}`;
  }
}

const named = (file) => ({ name: file.name, file });

// A dropped file, or those in a dropped folder but for hidden ones such as .DS_Store.
async function filesIn(entry) {
  if (entry.isFile) return [{ name: entry.fullPath.slice(1), file: await new Promise(entry.file.bind(entry)) }];
  const [reader, entries] = [entry.createReader(), []];
  const nextEntries = () => new Promise(reader.readEntries.bind(reader));
  for (let some = await nextEntries(); some.length; some = await nextEntries()) entries.push(...some);
  const visible = entries.filter(({ name }) => !name.startsWith("."));
  visible.sort((a, b) => a.name.localeCompare(b.name, undefined, { numeric: true }));
  return (await Promise.all(visible.map(filesIn))).flat();
}

// An image that is pasted, or dragged from another page, has no entry in a file system.
async function receive(transfer) {
  if ($("drop").hidden) return;
  const found = [...transfer.items].filter(({ kind }) => kind === "file").map((item) => {
    const entry = item.webkitGetAsEntry();
    return entry ? filesIn(entry) : named(item.getAsFile());
  });
  const given = (await Promise.all(found)).flat();
  if (!given.length) throw new Error("That holds no files. Give images, or a folder of them.");
  await classify(given);
}

function tell(error) {
  $("problem").textContent = error.message;
}

for (const [button, input] of [[$("choose"), $("file")], [$("photograph"), $("camera")]]) {
  button.onclick = () => input.click();
  input.onchange = () => {
    classify([...input.files].map(named));
    input.value = "";  // So that the same file can be chosen again.
  };
}
document.ondragover = (event) => {
  event.preventDefault();
  $("drop").classList.add("over");
};
document.ondragleave = () => $("drop").classList.remove("over");
document.ondrop = (event) => {
  event.preventDefault();
  $("drop").classList.remove("over");
  receive(event.dataTransfer).catch(tell);
};
document.onpaste = (event) => {
  receive(event.clipboardData).catch(tell);
};
// The server reads formats that a browser cannot show, such as DICOM.
$("image").onerror = () => ($("original").hidden = true);
$("unlock").onsubmit = async (event) => {
  event.preventDefault();
  token = $("token").value.trim().replace(/[^ -~]/g, " ");  // A header cannot hold other signs.
  try {
    await connect();
    if (!model.classes) throw new Error("That is not the server's token.");
  } catch (error) {
    tell(error);
  }
};
onfocus = () => connect().catch(() => {});  // The next request tells of a failure.
connect().catch(tell);
