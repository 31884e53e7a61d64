const all = (selector, within = document) => [...within.querySelectorAll(selector)];

// The table of mistakes is one stop for Tab. Arrows move within it, and Enter chooses.
const choices = all(".chooser button");
const panel = (choice) => document.getElementById(choice.getAttribute("aria-controls"));

function choose(chosen) {
  for (const choice of choices) {
    choice.setAttribute("aria-pressed", choice === chosen);
    choice.tabIndex = choice === chosen ? 0 : -1;
    panel(choice).hidden = choice !== chosen;
  }
}

function neighbour(choice, key) {
  const column = choices.filter((other) => other.parentNode.cellIndex === choice.parentNode.cellIndex);
  const [line, step] = {
    ArrowLeft: [choices, -1], ArrowRight: [choices, 1], ArrowUp: [column, -1], ArrowDown: [column, 1],
  }[key];
  return line[line.indexOf(choice) + step] ?? choice;
}

for (const choice of choices) {
  choice.addEventListener("click", () => {
    choose(choice);
    panel(choice).firstElementChild.scrollIntoView({ block: "nearest" });
  });
  choice.addEventListener("keydown", (event) => {
    if (!event.key.startsWith("Arrow")) return;
    event.preventDefault();
    const next = neighbour(choice, event.key);
    [choice.tabIndex, next.tabIndex] = [-1, 0];
    next.focus();
  });
}
choose(choices.toSorted((a, b) => b.dataset.mistakes - a.dataset.mistakes)[0]);

// A finding may link to a panel that is not the open one.
function reveal(hash) {
  const choice = choices.find((each) => `#${panel(each).id}` === hash);
  if (!choice) return;
  choose(choice);
  panel(choice).scrollIntoView();
}
for (const link of all(".findings a")) link.addEventListener("click", () => reveal(link.hash));
addEventListener("hashchange", () => reveal(location.hash));
reveal(location.hash);

// An image opens large, and its neighbours are a step away.
const viewer = document.querySelector("dialog");
let enlarged;

function enlarge(photo) {
  enlarged = photo;
  const parts = [photo.firstElementChild, photo.closest("figure").querySelector("figcaption")];
  viewer.querySelector("figure").replaceChildren(...parts.map((part) => part.cloneNode(true)));
  viewer.querySelector("output").textContent = position(photo.closest("figure"));
  if (!viewer.open) viewer.showModal();
}

function position(figure) {
  const gallery = figure.closest(".gallery");
  const [figures, total] = [all("figure", gallery), Number(gallery.dataset.total)];
  const rest = figures.length < total ? ` (${figures.length} on this page)` : "";
  return `${figures.indexOf(figure) + 1} of ${total.toLocaleString("en")}${rest}`;
}

function step(by) {
  const photos = all(".photo", enlarged.closest(".gallery"));
  enlarge(photos.at((photos.indexOf(enlarged) + by) % photos.length));
}

for (const photo of all(".photo")) photo.addEventListener("click", () => enlarge(photo));
viewer.addEventListener("click", ({ target }) => {
  if (target.dataset.step) step(Number(target.dataset.step));
  else if (target === viewer || "close" in target.dataset) viewer.close();
});
viewer.addEventListener("keydown", ({ key }) => {
  if (key === "ArrowLeft" || key === "ArrowRight") step(key === "ArrowLeft" ? -1 : 1);
});

// The bar marks the section that is being read.
const links = all("nav a");

function markSection() {
  const passed = (link) => document.querySelector(link.hash).getBoundingClientRect().top < innerHeight / 3;
  const current = links.findLast(passed) ?? links[0];
  if (current.getAttribute("aria-current") === "true") return;
  for (const link of links) link.setAttribute("aria-current", link === current);
  current.parentNode.scrollLeft = current.offsetLeft - (innerWidth - current.offsetWidth) / 2;
}
addEventListener("scroll", markSection, { passive: true });
markSection();
