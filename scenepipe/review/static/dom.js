// Every element is made here. Text goes in as text nodes, so no name can become markup.

export const find = (selector) => document.querySelector(selector);
export const number = (value) => value.toLocaleString("en");
export const percent = (share) => `${Math.round(100 * share)}%`;
export const images = (count) => `${number(count)} image${count === 1 ? "" : "s"}`;

export function make(tag, properties = {}, ...children) {
  const element = Object.assign(document.createElement(tag), properties);
  element.append(...children.filter((child) => child || child === 0));
  return element;
}

const drawnFrom = new WeakMap();

/** Rebuilds an element only if `data` differs from last time, which keeps focus and scrolling. */
export function fill(element, data, build) {
  const key = JSON.stringify(data);
  if (drawnFrom.get(element) === key) return false;
  drawnFrom.set(element, key);
  element.replaceChildren(...build().filter(Boolean));
  return true;
}

export const inWords = (labels) => labels.join(", ") || "no label";

/** Shows a dialog, and resolves to the value of the button that closed it, or else to "". */
export function answerOf(dialog) {
  dialog.returnValue = "";
  dialog.showModal();
  return new Promise((resolve) =>
    dialog.addEventListener("close", () => resolve(dialog.returnValue), { once: true }),
  );
}
