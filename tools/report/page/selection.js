// Sums over the samples that the filters let through. Each takes one pass over rows or nodes.
/* exported select, sumByMethod, sumMatched, sumByTime, makeMatcher */
"use strict";

/**
 * @typedef {object} Filters
 * @property {number} measure
 * @property {number} process -1 for all.
 * @property {number[]} threads Empty for all.
 * @property {string} threadSearch
 * @property {[number, number] | null} window In ticks, without its end.
 * @property {boolean} shares Whether the base is scaled to the total of the new side.
 *
 * @typedef {object} Sums Of one side.
 * @property {Float64Array} self By node.
 * @property {Float64Array} total By node.
 * @property {Float64Array} threads By thread, also for those that are not picked.
 * @property {number} count
 */

/** Tells whether a text fits what was typed: `text`, `"whole name"` or `/regex/`.
 * @param {string} query @returns {(text: string) => boolean} */
function makeMatcher(query) {
  const inner = query.slice(1, -1);
  if (/^"[^]+"$/.test(query)) return (text) => text === inner;
  if (/^\/.+\/$/.test(query)) {
    const expression = new RegExp(inner, "i");
    return (text) => expression.test(text);
  }
  const lower = query.trim().toLowerCase();
  return (text) => text.toLowerCase().includes(lower);
}

/** Calls `visit` with the rows of each series that passes all filters but the picked threads.
 * @param {Recording} recording @param {Filters} filters @param {number} side
 * @param {(first: number, end: number, thread: number, picked: boolean) => void} visit */
function forEachSeries(recording, filters, side, visit) {
  const wanted = filters.threadSearch.trim().toLowerCase();
  const picks = new Set(filters.threads);
  let first = 0;
  for (const series of recording.series) {
    const thread = recording.threads[series.thread];
    if (
      series.side === side &&
      series.measure === filters.measure &&
      (filters.process < 0 || filters.process === thread.process) &&
      thread.name.toLowerCase().includes(wanted)
    ) {
      visit(first, first + series.rows, series.thread, !picks.size || picks.has(series.thread));
    }
    first += series.rows;
  }
}

/** @param {Recording} recording @param {Filters} filters @param {number} side @returns {Sums} */
function sumSide(recording, filters, side) {
  const { tick, node, weight, count } = recording.rows;
  const [from, to] = filters.window || [0, Infinity];
  const self = new Float64Array(recording.nodeCount);
  const threads = new Float64Array(recording.threads.length);
  let events = 0;
  forEachSeries(recording, filters, side, (first, end, thread, picked) => {
    for (let row = first; row < end && tick[row] < to; row++) {
      if (tick[row] < from) continue;
      threads[thread] += weight[row];
      if (!picked) continue;
      self[node[row]] += weight[row];
      events += count[row];
    }
  });
  const total = self.slice();
  const { parent } = recording.nodes;
  for (let child = total.length - 1; child > 0; child--) total[parent[child]] += total[child];
  return { self, total, threads, count: events };
}

/** @param {Recording} recording @param {Filters} filters @returns {Sums[]} By side. */
function select(recording, filters) {
  const sides = recording.sides.map((_, side) => sumSide(recording, filters, side));
  if (filters.shares && sides.length === 2 && sides[0].total[0] > 0) {
    const scale = sides[1].total[0] / sides[0].total[0];
    for (const column of [sides[0].self, sides[0].total, sides[0].threads]) {
      for (let i = 0; i < column.length; i++) column[i] *= scale;
    }
  }
  return sides;
}

/** A method that recurs in a stack counts once towards its total.
 * @param {Recording} recording @param {Sums} sums */
function sumByMethod(recording, sums) {
  const { method, end } = recording.nodes;
  const self = new Float64Array(recording.methods.length);
  const total = new Float64Array(recording.methods.length);
  const countedUntil = new Uint32Array(recording.methods.length);
  for (let node = 1; node < method.length; node++) {
    const id = method[node];
    self[id] += sums.self[node];
    if (node < countedUntil[id]) continue;
    total[id] += sums.total[node];
    countedUntil[id] = end[node];
  }
  return { self, total };
}

/** The weight of the stacks that hold a matching method.
 * @param {Recording} recording @param {Sums} sums @param {boolean[]} matches By method. */
function sumMatched(recording, sums, matches) {
  const { method, end } = recording.nodes;
  let sum = 0;
  for (let node = 1; node < method.length;) {
    if (matches[method[node]]) sum += sums.total[node];
    node = matches[method[node]] ? end[node] : node + 1;
  }
  return sum;
}

/** @param {Recording} recording @param {Filters} filters @param {number} side
 * @param {{from: number, step: number, count: number}} buckets */
function sumByTime(recording, filters, side, buckets) {
  const { tick, weight } = recording.rows;
  const sums = new Float64Array(buckets.count);
  forEachSeries(recording, filters, side, (first, end, _, picked) => {
    for (let row = first; picked && row < end; row++) {
      const bucket = Math.floor((tick[row] - buckets.from) / buckets.step);
      if (bucket >= 0 && bucket < sums.length) sums[bucket] += weight[row];
    }
  });
  return sums;
}
