// Recorded text enters the page only as text nodes, never as markup.
/* exported byId, element, nameCell, swatch, cssColor, prepareCanvas, showTip, hideTip */
"use strict";

/** @param {string} id */
function byId(id) {
  return /** @type {HTMLElement} */ (document.getElementById(id));
}

/** @param {string} tag @param {string} className @param {(Node | string)[]} children */
function element(tag, className, ...children) {
  const made = document.createElement(tag);
  if (className) made.className = className;
  made.append(...children);
  return made;
}

/** A cell that loses the start of its text, and not the end, if it is too narrow.
 * @param {string} title @param {(Node | string)[]} children */
function nameCell(title, ...children) {
  const text = element("bdi", "", ...children);
  text.dir = "ltr";
  const cell = element("td", "name", text);
  cell.title = title;
  return cell;
}

/** @param {string} color */
function swatch(color) {
  const made = element("i", "swatch");
  made.style.background = color;
  return made;
}

/** @param {string} name */
function cssColor(name) {
  return getComputedStyle(document.body).getPropertyValue(`--${name}`);
}

/** Clears a canvas, and makes it sharp at the size that it now has on the screen.
 * @param {HTMLElement} target @param {number} fontSize */
function prepareCanvas(target, fontSize) {
  const canvas = /** @type {HTMLCanvasElement} */ (target);
  canvas.width = Math.round(canvas.clientWidth * devicePixelRatio);
  canvas.height = Math.round(canvas.clientHeight * devicePixelRatio);
  const context = /** @type {CanvasRenderingContext2D} */ (canvas.getContext("2d"));
  context.scale(devicePixelRatio, devicePixelRatio);
  context.font = `${fontSize}px ${getComputedStyle(document.body).fontFamily}`;
  context.textBaseline = "middle";
  return context;
}

/** @param {{clientX: number, clientY: number}} pointer @param {string[]} lines */
function showTip(pointer, lines) {
  const tip = byId("tip");
  tip.replaceChildren(...lines.map((line) => element("div", "", shorten(line, 1000))));
  tip.hidden = false;
  tip.style.left = "0";
  const left = Math.min(pointer.clientX + 14, document.body.clientWidth - tip.offsetWidth - 8);
  const below = pointer.clientY + 18;
  const fits = below + tip.offsetHeight < innerHeight;
  tip.style.left = `${Math.max(left, 0)}px`;
  tip.style.top = `${fits ? below : pointer.clientY - tip.offsetHeight - 10}px`;
}

function hideTip() {
  byId("tip").hidden = true;
}
