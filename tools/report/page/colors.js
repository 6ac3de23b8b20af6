/* exported MATCH_COLOR, methodColor, changeColor, legendEntries */
"use strict";

const MATCH_COLOR = "#e599f7";

/** @type {Record<string, {label: string, hue: number, spread: number, saturation: number}>} */
const FAMILIES = {
  j: { label: "Java", hue: 16, spread: 30, saturation: 92 },
  library: { label: "Java class library", hue: 135, spread: 35, saturation: 42 },
  n: { label: "Native", hue: 192, spread: 28, saturation: 68 },
  s: { label: "Python or JavaScript", hue: 44, spread: 16, saturation: 88 },
  v: { label: "JVM", hue: 238, spread: 18, saturation: 62 },
  k: { label: "Kernel", hue: 340, spread: 14, saturation: 66 },
  m: { label: "", hue: 220, spread: 0, saturation: 12 },
};

/** @param {Recording} recording @param {number} method */
function familyOf(recording, method) {
  const kind = recording.kinds[method];
  const inLibrary = kind === "j" && /^(javax?|jdk|sun)\./.test(recording.methods[method]);
  return FAMILIES[inLibrary ? "library" : kind];
}

/** A number from 0 to 1 that depends on the text alone.
 * @param {string} text */
function scatter(text) {
  let hash = 2166136261;
  for (let i = 0; i < Math.min(text.length, 200); i++) {
    hash = Math.imul(hash ^ text.charCodeAt(i), 16777619);
  }
  return ((hash >>> 0) % 1009) / 1009;
}

/** The methods of one class share a hue.
 * @param {Recording} recording @param {number} method */
function methodColor(recording, method) {
  const name = recording.methods[method];
  const { hue, spread, saturation } = familyOf(recording, method);
  const owner = recording.kinds[method] === "j" ? name.slice(0, name.lastIndexOf(".")) : name;
  return `hsl(${hue + spread * scatter(owner)}, ${saturation}%, ${70 + 8 * scatter(name)}%)`;
}

/** Red for more and blue for less, at full strength from half as much again.
 * @param {number} base @param {number} now */
function changeColor(base, now) {
  const strength = Math.min(1, (3 * Math.abs(now - base)) / Math.max(base, now, 1e-9));
  const target = now > base ? [250, 112, 104] : [100, 165, 245];
  const mixed = [222, 225, 231].map((grey, i) => Math.round(grey + (target[i] - grey) * strength));
  return `rgb(${mixed.join()})`;
}

/** @param {Recording} recording @returns {[string, string][]} Colours and their meanings. */
function legendEntries(recording) {
  if (recording.sides.length === 2) {
    return [
      [changeColor(1, 2), "More than in the base"],
      [changeColor(1, 1), "The same"],
      [changeColor(2, 1), "Less"],
    ];
  }
  const present = new Set(recording.methods.map((_, method) => familyOf(recording, method)));
  return Object.values(FAMILIES)
    .filter((family) => family.label && present.has(family))
    .map(({ label, hue, spread, saturation }) => [
      `hsl(${hue + spread / 2}, ${saturation}%, 72%)`,
      label,
    ]);
}
