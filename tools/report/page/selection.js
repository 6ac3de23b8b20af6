// Sums over the samples that the filters let through. Each takes one pass over rows or nodes.
/* exported select, sumByMethod, sumMatched, sumByTime, sumNeighbours */
"use strict";

/**
 * @typedef {object} Filters
 * @property {number} measure
 * @property {number} process -1 for all.
 * @property {number[]} threads Empty for all.
 * @property {string} threadSearch
 * @property {[number, number] | null} window In ticks, without its end.
 * @property {boolean} idle Whether the waits of threads that have no work count.
 * @property {number} group The only one that counts, or -1.
 * @property {boolean} shares Whether the base is scaled to the total of the new side.
 *
 * @typedef {object} Sums Of one side.
 * @property {Float64Array} self By node.
 * @property {Float64Array} total By node.
 * @property {Float64Array} threads By thread, also for those that are not picked.
 * @property {number} count
 * @property {number} scale By which the figures are multiplied.
 */

/** The part of an event that lies in the window, from 0 to 1.
 * @param {number} tick @param {number} span @param {number} from @param {number} to */
function overlap(tick, span, from, to) {
  if (span === 0) return tick >= from && tick < to ? 1 : 0;
  return Math.max(Math.min(tick + span, to) - Math.max(tick, from), 0) / span;
}

/** Shares an event's weight among the buckets that it overlaps.
 * @param {Float64Array} sums @param {{from: number, step: number}} buckets
 * @param {number} tick @param {number} span @param {number} weight */
function spread(sums, { from, step }, tick, span, weight) {
  const last = Math.min(Math.floor((tick + span - from) / step), sums.length - 1);
  for (let bucket = Math.max(Math.floor((tick - from) / step), 0); bucket <= last; bucket++) {
    const start = from + bucket * step;
    sums[bucket] += span === 0 ? weight : weight * overlap(tick, span, start, start + step);
  }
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

/** Calls `visit` with each row that passes all filters but the picked threads, and with its part in
 * the window.
 * @param {Recording} recording @param {Filters} filters @param {number} side
 * @param {(row: number, part: number, thread: number, picked: boolean) => void} visit */
function forEachRow(recording, filters, side, visit) {
  const { tick, span, group } = recording.rows;
  const [from, to] = filters.window || [0, Infinity];
  const counts = recording.groups.map(({ state }, index) =>
    filters.group >= 0 ? index === filters.group : filters.idle || state !== "idle",
  );
  forEachSeries(recording, filters, side, (first, end, thread, picked) => {
    for (let row = first; row < end && tick[row] < to; row++) {
      const part = counts[group[row]] ? overlap(tick[row], span[row], from, to) : 0;
      if (part > 0) visit(row, part, thread, picked);
    }
  });
}

/** @param {Recording} recording @param {Filters} filters @param {number} side @returns {Sums} */
function sumSide(recording, filters, side) {
  const { node, weight, count } = recording.rows;
  const self = new Float64Array(recording.nodeCount);
  const threads = new Float64Array(recording.threads.length);
  let events = 0;
  forEachRow(recording, filters, side, (row, part, thread, picked) => {
    threads[thread] += weight[row] * part;
    if (!picked) return;
    self[node[row]] += weight[row] * part;
    events += count[row];
  });
  const total = self.slice();
  const { parent } = recording.nodes;
  for (let child = total.length - 1; child > 0; child--) total[parent[child]] += total[child];
  return { self, total, threads, count: events, scale: 1 };
}

/** @param {Recording} recording @param {Filters} filters @returns {Sums[]} By side. */
function select(recording, filters) {
  const sides = recording.sides.map((_, side) => sumSide(recording, filters, side));
  if (filters.shares && sides.length === 2 && sides[0].total[0] > 0) {
    const scale = (sides[0].scale = sides[1].total[0] / sides[0].total[0]);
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

/** The weight of the stacks that hold a matching method and no excluded one.
 * @param {Recording} recording @param {Sums} sums @param {Uint8Array} fits By method. */
function sumMatched(recording, sums, fits) {
  const { method, parent } = recording.nodes;
  const ofStack = new Uint8Array(method.length);
  let sum = 0;
  for (let node = 1; node < method.length; node++) {
    ofStack[node] = ofStack[parent[node]] | fits[method[node]];
    if (ofStack[node] === INCLUDED) sum += sums.self[node];
  }
  return sum;
}

/** By method: the total of its calls of `wanted`, and of the calls of it in `wanted`. A call that
 * recurs in a stack counts once.
 * @param {Recording} recording @param {Sums} sums @param {number} wanted */
function sumNeighbours(recording, sums, wanted) {
  const { method, parent, end } = recording.nodes;
  const [callers, callees] = [0, 1].map(() => ({
    total: new Float64Array(recording.methods.length),
    until: new Uint32Array(recording.methods.length),
  }));
  /** @param {typeof callers} sum @param {number} other @param {number} node */
  const add = (sum, other, node) => {
    if (node < sum.until[other]) return;
    sum.total[other] += sums.total[node];
    sum.until[other] = end[node];
  };
  for (let node = 1; node < method.length; node++) {
    if (method[node] === wanted && parent[node] !== 0) add(callers, method[parent[node]], node);
    if (method[parent[node]] === wanted) add(callees, method[node], node);
  }
  return { callers: callers.total, callees: callees.total };
}

/** @param {Recording} recording @param {Filters} filters @param {number} side
 * @param {{from: number, step: number, count: number}} buckets */
function sumByTime(recording, filters, side, buckets) {
  const { tick, span, weight } = recording.rows;
  const sums = new Float64Array(buckets.count);
  forEachRow(recording, { ...filters, window: null }, side, (row, _, __, picked) => {
    if (picked) spread(sums, buckets, tick[row], span[row], weight[row]);
  });
  return sums;
}
