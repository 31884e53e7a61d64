// Sends an image to the server, and shows the answer and its heat map. Names are only ever text.
const SHOWN_CLASSES = 8;
const $ = (id) => document.getElementById(id);

let token = "";  // Kept nowhere else, so it is gone with the tab.
let model = {};
// A new image or class cancels the request before it, whose answer could otherwise come later.
let running = new AbortController();

function restart() {
  running.abort();
  running = new AbortController();
  return running.signal;
}

async function ask(path, options = {}) {
  const headers = token ? { Authorization: `Bearer ${token}` } : {};
  const response = await fetch(path, { ...options, headers }).catch(() => {
    throw new Error("The server cannot be reached.");
  });
  if (response.ok) return response;
  if (response.status === 401) await connect();
  const refusal = await response.json().catch(() => ({}));
  throw new Error((refusal[0] ?? refusal).error ?? `The server answered ${response.status}.`);
}

async function connect() {
  model = await (await ask("health")).json();
  const locked = !model.classes;
  $("unlock").hidden = !locked;
  $("drop").hidden = locked;
  $("problem").textContent = locked && token ? "That is not the server's token." : "";
  $("model").textContent = locked ? "" : `${model.classes.length} classes · model ${model.sha256.slice(0, 12)}`;
  if (locked) $("token").focus();
}

// Rounding must not turn a probability into a certainty.
function percent(share) {
  return share > 0.999 ? ">99.9%" : share < 0.001 ? "<0.1%" : `${(100 * share).toFixed(1)}%`;
}

function display(image, blob) {
  URL.revokeObjectURL(image.src);
  image.src = URL.createObjectURL(blob);
}

async function classify(file) {
  if (!file || $("drop").hidden) return;
  const signal = restart();
  $("result").hidden = true;
  $("problem").textContent = "";
  $("progress").textContent = `Looking at ${file.name}…`;
  try {
    const [answer] = await (await ask("predict", { method: "POST", body: file, signal })).json();
    $("progress").textContent = "";
    show(file, answer);
  } catch (error) {
    if (signal.aborted) return;
    $("progress").textContent = "";
    $("problem").textContent = `${file.name}: ${error.message}`;
  }
}

function show(file, answer) {
  const sureness = model.task === "multi" ? "for the least sure yes or no" : "sure";
  $("answer").textContent = answer.labels.join(", ") || "No label";
  $("detail").textContent = `${percent(answer.confidence)} ${sureness} · ${file.name}`;
  $("unfamiliar").hidden = !answer.unfamiliar;
  $("original").hidden = false;
  display($("image"), file);

  const given = (name) => answer.labels.includes(name);
  const ranked = Object.entries(answer.probabilities)
    .sort(([a, first], [b, second]) => given(b) - given(a) || second - first)
    .slice(0, Math.max(SHOWN_CLASSES, answer.labels.length));
  const rows = ranked.map(([name, share]) => classRow(file, name, share, given(name)));
  $("classes").replaceChildren(...rows);
  $("result").hidden = false;
  rows[0].click();
}

function classRow(file, name, share, given) {
  const row = $("class-row").content.firstElementChild.cloneNode(true);
  row.classList.toggle("given", given);
  row.querySelector(".name").textContent = name;
  row.querySelector(".share").textContent = percent(share);
  row.querySelector("progress").value = share;
  row.onclick = () => {
    for (const other of $("classes").children) other.setAttribute("aria-pressed", other === row);
    explain(file, name);
  };
  return row;
}

async function explain(file, name) {
  const signal = restart();
  const [image, caption] = [$("heat-map"), $("heat-caption")];
  image.hidden = true;
  caption.textContent = `Drawing the heat map of ${name}…`;
  try {
    const path = `explain?${new URLSearchParams({ class: name })}`;
    const response = await ask(path, { method: "POST", body: file, signal });
    display(image, await response.blob());
    image.alt = `Heat map of ${name}. ${response.headers.get("X-Verdict")}`;
    image.hidden = false;
    caption.textContent = `Bright parts speak for ${name}.`;
  } catch (error) {
    if (!signal.aborted) caption.textContent = `No heat map: ${error.message}`;
  }
}

function tell(error) {
  $("problem").textContent = error.message;
}

for (const [button, input] of [[$("choose"), $("file")], [$("photograph"), $("camera")]]) {
  button.onclick = () => input.click();
  input.onchange = () => {
    classify(input.files[0]);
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
  classify(event.dataTransfer.files[0]);
};
document.onpaste = (event) => classify(event.clipboardData.files[0]);
// The server reads formats that a browser cannot show, such as DICOM.
$("image").onerror = () => ($("original").hidden = true);
$("unlock").onsubmit = (event) => {
  event.preventDefault();
  token = $("token").value.trim().replace(/[^ -~]/g, " ");  // A header cannot hold other signs.
  connect().catch(tell);
};
connect().catch(tell);
