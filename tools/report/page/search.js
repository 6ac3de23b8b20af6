// What the search box takes: text, a "whole name", a /regex/, or a pattern as the commands take it.
/* exported fitMethods, INCLUDED */
"use strict";

const INCLUDED = 1;
const EXCLUDED = 2;

/** @param {string} name */
function withDots(name) {
  return name.replace(/::|[/#]/g, ".");
}

/** Drops parameters and template arguments, unless the glob has such brackets too.
 * @param {string} name @param {string} glob */
function speltLike(name, glob) {
  /** @type {[string, RegExp][]} */
  const kinds = [
    ["<", /(?<=[^.])(?<!operator<?)<[^<>]*>/g],
    ["(", /(?<=[^.])(?<!operator)\([^()]*\)( const$)?/g],
  ];
  for (const [bracket, innermost] of kinds) {
    if (glob.includes(bracket)) continue;
    for (let before = ""; before !== name;) name = (before = name).replace(innermost, "");
  }
  return name;
}

/** It never backtracks, so no pattern is slow.
 * @param {string} glob @param {string} text */
function matchesGlob(glob, text) {
  const parts = glob.split("*");
  const [first, last] = [parts[0], parts[parts.length - 1]];
  if (parts.length === 1) return text === glob;
  let at = first.length;
  for (const part of parts.slice(1, -1)) {
    const found = text.indexOf(part, at);
    if (found < 0) return false;
    at = found + part.length;
  }
  return text.startsWith(first) && text.endsWith(last) && at <= text.length - last.length;
}

/** As tools/analysis/name_pattern.cpp.
 * @param {Recording} recording @param {string} pattern */
function fitPattern({ methods, libraries }, pattern) {
  const items = pattern
    .split(/,(?![^(<]*[)>])/)
    .map((item) => item.trim())
    .filter(Boolean);
  const onlyExcludes = items.every((item) => item.startsWith("!"));
  const fits = new Uint8Array(methods.length).fill(onlyExcludes ? INCLUDED : 0);
  for (const item of items) {
    const whole = withDots(item.replace(/^!\s*/, ""));
    const colon = whole.indexOf(":");
    const glob = whole.slice(colon + 1);
    const candidates =
      colon < 0
        ? methods.keys()
        : Object.entries(libraries).flatMap(([library, ids]) =>
            matchesGlob(`${whole.slice(0, colon)}*`, library) ? ids : [],
          );
    for (const method of candidates) {
      const name = speltLike(withDots(shorten(methods[method], 2000)), glob);
      if (["", "*.", "*$"].some((scope) => matchesGlob(scope + glob, name)))
        fits[method] |= item.startsWith("!") ? EXCLUDED : INCLUDED;
    }
  }
  return fits;
}

/** By method: INCLUDED, EXCLUDED, both or neither. Throws a SyntaxError for a bad regex.
 * @param {Recording} recording @param {string} query */
function fitMethods(recording, query) {
  const inner = query.slice(1, -1);
  /** @param {(name: string) => boolean} matches */
  const fit = (matches) => Uint8Array.from(recording.methods, (name) => Number(matches(name)));
  if (/^"[^]+"$/.test(query)) return fit((name) => name === inner);
  if (/^\/.+\/$/.test(query)) {
    const expression = new RegExp(inner, "i");
    return fit((name) => expression.test(name));
  }
  const lower = withDots(query.trim().toLowerCase());
  const asText = fit((name) => withDots(name.toLowerCase()).includes(lower));
  return asText.includes(INCLUDED) ? asText : fitPattern(recording, query);
}
