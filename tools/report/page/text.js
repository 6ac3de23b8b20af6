// Numbers and names as people read them.
/* exported formatValue, formatPercent, formatChange, formatRatio, plural, splitName, shorten */
"use strict";

/** @type {Record<"ns" | "bytes", [number, string][]>} */
const SCALES = {
  ns: [
    [3600e9, "h"],
    [60e9, "min"],
    [1e9, "s"],
    [1e6, "ms"],
    [1e3, "µs"],
    [1, "ns"],
  ],
  bytes: [
    [2 ** 40, "TiB"],
    [2 ** 30, "GiB"],
    [2 ** 20, "MiB"],
    [2 ** 10, "KiB"],
    [1, "B"],
  ],
};

/** @param {number} value @param {Unit} unit */
function formatValue(value, unit) {
  if (unit === "count") return String(Math.round(value)).replace(/\B(?=(\d{3})+$)/g, ",");
  const scale = SCALES[unit].find(([size]) => value >= size);
  return scale ? `${Number((value / scale[0]).toPrecision(3))} ${scale[1]}` : "0";
}

/** @param {number} part @param {number} whole */
function formatPercent(part, whole) {
  return `${(whole > 0 ? (100 * part) / whole : 0).toFixed(1)}%`;
}

/** @param {number} change @param {Unit} unit */
function formatChange(change, unit) {
  const size = formatValue(Math.abs(change), unit);
  return size === "0" ? size : (change > 0 ? "+" : "−") + size;
}

/** @param {number} base @param {number} now */
function formatRatio(base, now) {
  if (base === 0) return now > 0 ? "new" : "";
  if (now === 0) return "gone";
  return (now >= base ? "+" : "−") + formatPercent(Math.abs(now - base), base);
}

/** @param {number} count @param {string} noun */
function plural(count, noun) {
  return `${formatValue(count, "count")} ${noun}${count === 1 ? "" : "s"}`;
}

/** A Java method's package, and the rest.
 * @param {string} name @param {string} kind */
function splitName(name, kind) {
  const cut = kind === "j" ? name.lastIndexOf(".", name.lastIndexOf(".") - 1) + 1 : 0;
  return [name.slice(0, cut), name.slice(cut)];
}

/** @param {string} text @param {number} length */
function shorten(text, length) {
  if (text.length <= length) return text;
  return text.slice(0, length - 1).replace(/[\ud800-\udbff]$/, "") + "…";
}
