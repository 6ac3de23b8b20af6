// Decodes what tools/report/page_data.cpp wrote into the page.
/* exported loadRecording */
"use strict";

/**
 * @typedef {"ns" | "bytes" | "count"} Unit
 * @typedef {{name: string, label: string, unit: Unit, sampled: boolean}} Measure
 * @typedef {{from: number, to: number, events: number, gaps: number, cause: string}} Loss
 * @typedef {{all: string, warning: string, processes: string[]}} Coverage
 *   How much of the CPU time has a stack, in words. The warning is empty unless that is little.
 * @typedef {{name: string, start: number, ticks: number, losses: Loss[], coverage: ?Coverage}} Side
 *   One recording; a comparison has two, the base first. `start` is in milliseconds since 1970.
 * @typedef {{name: string, id: number, process: number}} Thread
 * @typedef {{side: number, measure: number, thread: number, rows: number}} Series
 *   A run of rows in order of time.
 * @typedef {{start: number, duration: number, thread: number, method: number, outcome: string}}
 *   Call In nanoseconds since the first tick. The outcome is empty if it returned.
 * @typedef {{rule: string, outcome: "passed" | "failed" | "undecided", detail: string}} Verdict
 * @typedef {{site: number, label: string, state: string, line: number}} Group
 *   What tables sum rows by. The state of a wait is "idle", "lock" or "wait".
 *
 * @typedef {object} Finding
 * @property {string} kind
 * @property {boolean} problem
 * @property {string[]} parts Of its sentences. Every other one is a name.
 * @property {number} from
 * @property {number} to
 * @property {number} pid 0 if it is of several processes.
 * @property {string} measure The name of the one whose stacks show it.
 * @property {string} method
 *
 * @typedef {[tick: number, value: number][]} Points
 * @typedef {[from: number, to: number, total: number, count: number, longest: number,
 *   kind: number]} Pause
 * @typedef {{tick: number, text: string, bad: boolean}} Mark
 * @typedef {{process: number, parent: number, end: number, jvm: boolean, heap: Points,
 *   resident: Points, throttled: Points, pauses: Pause[], marks: Mark[]}} Life
 *   Of one process. `parent` is a pid, or 0.
 * @typedef {{findings: Finding[], lives: Life[], pauseKinds: {collector: string, cause: string}[]}}
 *   Story Of the last side.
 *
 * @typedef {object} Header
 * @property {number} tick Nanoseconds in one step of time.
 * @property {Side[]} sides
 * @property {Measure[]} measures
 * @property {{name: string, pid: number}[]} processes
 * @property {Thread[]} threads
 * @property {string[]} methods In alphabetical order, after the root's.
 * @property {string} kinds A letter for each method: j(ava), n(ative), v(m), k(ernel), m(arker).
 * @property {Record<string, number[]>} libraries The methods of each.
 * @property {Series[]} series
 * @property {Group[]} groups
 * @property {Story} story
 * @property {number} nodeCount
 * @property {Call[]} calls The longest, in order of start.
 * @property {number} callCount Of all.
 * @property {Verdict[]} verdicts
 *
 * @typedef {{method: Uint32Array, parent: Uint32Array, end: Uint32Array}} Nodes
 *   The call tree in preorder: the subtree of node n is n up to, but without, end[n].
 * @typedef {{tick: Uint32Array, span: Uint32Array, node: Uint32Array, group: Uint32Array,
 *   count: Float64Array, weight: Float64Array}} Rows A weight is spread over its span of ticks.
 * @typedef {Header & {nodes: Nodes, rows: Rows}} Recording
 */

class VarintReader {
  /** @param {Uint8Array} bytes */
  constructor(bytes) {
    this.bytes = bytes;
    this.position = 0;
  }

  /** Multiplies rather than shifts, because weights pass 32 bits. */
  next() {
    let value = 0;
    for (let scale = 1; ; scale *= 128) {
      const byte = this.bytes[this.position++];
      value += (byte & 127) * scale;
      if (!(byte & 128)) return value;
    }
  }

  /** @template {Uint32Array | Float64Array} T @param {T} column */
  fill(column) {
    for (let i = 0; i < column.length; i++) column[i] = this.next();
    return column;
  }
}

/** @param {string} base64 */
async function inflate(base64) {
  const text = atob(base64);
  const packed = new Uint8Array(text.length);
  for (let i = 0; i < text.length; i++) packed[i] = text.charCodeAt(i);
  const reader = new ReadableStream({
    start(controller) {
      controller.enqueue(packed);
      controller.close();
    },
  }).pipeThrough(new DecompressionStream("deflate"));
  return new Uint8Array(await new Response(reader).arrayBuffer());
}

/** @param {VarintReader} reader @param {number} count @returns {Nodes} */
function readNodes(reader, count) {
  const method = reader.fill(new Uint32Array(count));
  const parent = new Uint32Array(count);
  const end = new Uint32Array(count).fill(count);
  for (let node = 1; node < count; node++) {
    let above = node - 1;
    for (let returns = reader.next(); returns > 0; returns--) {
      end[above] = node;
      above = parent[above];
    }
    parent[node] = above;
  }
  return { method, parent, end };
}

/** @param {VarintReader} reader @param {Series[]} series @returns {Rows} */
function readRows(reader, series) {
  const size = series.reduce((sum, { rows }) => sum + rows, 0);
  const tick = reader.fill(new Uint32Array(size));
  let first = 0;
  for (const { rows } of series) {
    for (let row = first + 1; row < first + rows; row++) tick[row] += tick[row - 1];
    first += rows;
  }
  const span = reader.fill(new Uint32Array(size));
  const node = reader.fill(new Uint32Array(size));
  const group = reader.fill(new Uint32Array(size));
  const count = reader.fill(new Float64Array(size));
  return { tick, span, node, group, count, weight: reader.fill(new Float64Array(size)) };
}

/** @returns {Promise<Recording>} */
async function loadRecording() {
  /** @type {Header} */
  const header = JSON.parse(byId("header").textContent || "");
  const reader = new VarintReader(await inflate(byId("columns").textContent || ""));
  const nodes = readNodes(reader, header.nodeCount);
  return { ...header, nodes, rows: readRows(reader, header.series) };
}
