// What the reader has chosen. The address holds it, so that it can be reloaded, sent and undone.
/* exported firstState, stateOfAddress, addressOf */
"use strict";

/**
 * @typedef {object} Looks
 * @property {boolean} inverted
 * @property {boolean} baseWidths
 * @property {boolean} heat
 * @property {number[]} zoom Methods, from the root down. The inverted graph begins at the last.
 * @property {number[]} upZoom The same within the inverted graph.
 * @property {string} search
 * @property {string} sortBy
 * @property {string} tab
 * @property {number} finding The one whose view this is, or -1.
 * @property {[number, number] | null} magnified The ticks that the timeline shows.
 *
 * @typedef {Filters & Looks} State
 */

/** @param {boolean} comparing @returns {State} */
function firstState(comparing) {
  return {
    measure: 0,
    process: -1,
    threads: [],
    threadSearch: "",
    window: null,
    idle: false,
    group: -1,
    shares: false,
    inverted: false,
    baseWidths: false,
    heat: false,
    zoom: [],
    upZoom: [],
    search: "",
    sortBy: comparing ? "Δ self" : "Self",
    tab: "",
    finding: -1,
    magnified: null,
  };
}

/** @param {State} state @param {boolean} comparing */
function addressOf(state, comparing) {
  const first = new Map(Object.entries(firstState(comparing)));
  const changed = Object.entries(state)
    .map(([key, value]) => [key, JSON.stringify(value)])
    .filter(([key, text]) => key === "measure" || text !== JSON.stringify(first.get(key)));
  return `#${new URLSearchParams(changed)}`;
}

/** The address may be of another recording, or cut short. What does not fit is left out.
 * @param {Recording} recording @returns {State} */
function stateOfAddress(recording) {
  const state = firstState(recording.sides.length === 2);
  /** @typedef {(value: unknown) => boolean} Check */
  /** @param {{length: number}} list @returns {Check} */
  const indexOf = (list) => (value) =>
    Number.isInteger(value) && Number(value) >= 0 && Number(value) < list.length;
  /** @param {Check} check @returns {Check} */
  const listOf = (check) => (value) => Array.isArray(value) && value.every(check);
  const lastTick = Math.max(...recording.sides.map(({ ticks }) => ticks));
  const areTicks = listOf(indexOf({ length: lastTick + 1 }));
  /** @type {Check} */
  const isWindow = (value) => Array.isArray(value) && areTicks(value) && value[0] < value[1];
  /** @type {Record<string, Check>} */
  const checks = {
    measure: indexOf(recording.measures),
    process: indexOf(recording.processes),
    group: indexOf(recording.groups),
    finding: indexOf(recording.story.findings),
    threads: listOf(indexOf(recording.threads)),
    zoom: listOf(indexOf(recording.methods)),
    upZoom: listOf(indexOf(recording.methods)),
    window: isWindow,
    magnified: isWindow,
  };
  const given = new URLSearchParams(location.hash.slice(1));
  for (const [key, usual] of Object.entries(state)) {
    try {
      const value = JSON.parse(given.get(key) || "");
      if (checks[key] ? checks[key](value) : typeof value === typeof usual)
        Object.assign(state, { [key]: value });
    } catch (error) {
      if (!(error instanceof SyntaxError)) throw error;
    }
  }
  return state;
}
