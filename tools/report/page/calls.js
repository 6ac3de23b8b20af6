// The longest traced calls, under the timeline and on its axis: a band for each thread, in which a
// call hangs below its caller.
/* exported CallChart */
"use strict";

const CALL_HEIGHT = 17;
const MOST_BANDS = 12;
const MOST_LEVELS = 8;

/** @typedef {{call: Call, left: number, width: number, top: number}} CallBox */

/** Gives each call its depth among the others, and leaves out those that lie too deep.
 * @param {Call[]} calls Of one thread, in order of start. */
function nestCalls(calls) {
  /** @type {number[]} */
  const ends = [];
  return calls.flatMap((call) => {
    while (ends.length > 0 && ends[ends.length - 1] <= call.start) ends.pop();
    const level = ends.push(call.start + call.duration) - 1;
    return level < MOST_LEVELS ? [{ call, level }] : [];
  });
}

class CallChart {
  /** @param {Recording} recording @param {Timeline} timeline
   * @param {(call: Call) => void} onPick */
  constructor(recording, timeline, onPick) {
    this.recording = recording;
    this.timeline = timeline;
    this.canvas = byId("calls");
    /** @type {CallBox[]} */
    this.boxes = [];
    this.canvas.addEventListener("pointermove", (event) => {
      const box = this.boxAt(event.offsetX, event.offsetY);
      this.canvas.style.cursor = box ? "pointer" : "";
      if (box) showTip(event, this.describe(box.call));
      else hideTip();
    });
    this.canvas.addEventListener("pointerleave", hideTip);
    this.canvas.addEventListener("click", (event) => {
      const box = this.boxAt(event.offsetX, event.offsetY);
      if (box) onPick(box.call);
    });
  }

  /** The calls in sight by thread; first the thread that has the longest.
   * @param {Filters} filters @returns {Call[][]} */
  bands(filters) {
    const { calls, threads, tick } = this.recording;
    const [from, to] = this.timeline.range.map((edge) => edge * tick);
    const wanted = filters.threadSearch.trim().toLowerCase();
    /** @type {Map<number, Call[]>} */
    const byThread = new Map();
    for (const call of calls) {
      const thread = threads[call.thread];
      if (call.start >= to || call.start + call.duration < from) continue;
      if (filters.process >= 0 && filters.process !== thread.process) continue;
      if (filters.threads.length > 0 && !filters.threads.includes(call.thread)) continue;
      if (!thread.name.toLowerCase().includes(wanted)) continue;
      if (!byThread.has(call.thread)) byThread.set(call.thread, []);
      byThread.get(call.thread)?.push(call);
    }
    const longest = (/** @type {Call[]} */ band) => Math.max(...band.map((call) => call.duration));
    return [...byThread.values()].sort((a, b) => longest(b) - longest(a));
  }

  /** After the timeline.
   * @param {Filters} filters */
  show(filters) {
    const { calls, callCount, threads, tick } = this.recording;
    byId("call-chart").hidden = calls.length === 0;
    if (calls.length === 0) return;
    const bands = this.bands(filters);
    byId("calls-note").textContent =
      (calls.length < callCount ? `The longest ${formatValue(calls.length, "count")} of ` : "") +
      plural(callCount, "traced call") +
      (bands.length > MOST_BANDS ? `; ${MOST_BANDS} of ${plural(bands.length, "thread")}` : "");
    this.boxes = [];
    /** @type {[string, number][]} */
    const headings = [];
    let bottom = 0;
    for (const band of bands.slice(0, MOST_BANDS)) {
      const heading = bottom;
      headings.push([threadLabel(threads[band[0].thread]), heading]);
      for (const { call, level } of nestCalls(band)) {
        const left = Math.max(this.timeline.xOf(call.start / tick), 0);
        const right = this.timeline.xOf((call.start + call.duration) / tick);
        const width = Math.max(Math.min(right, this.timeline.canvas.clientWidth) - left, 1);
        const top = heading + (level + 1) * CALL_HEIGHT;
        this.boxes.push({ call, left, width, top });
        bottom = Math.max(bottom, top + CALL_HEIGHT);
      }
    }
    this.canvas.style.height = `${bottom}px`;
    const context = prepareCanvas(this.canvas, 11);
    context.fillStyle = cssColor("muted");
    for (const [label, top] of headings) context.fillText(label, 0, top + CALL_HEIGHT / 2 + 1);
    const alarm = cssColor("worse");
    for (const box of this.boxes) this.paintBox(context, box, alarm);
  }

  /** @param {CanvasRenderingContext2D} context @param {CallBox} box @param {string} alarm */
  paintBox(context, { call, left, width, top }, alarm) {
    const { methods, kinds } = this.recording;
    context.fillStyle = methodColor(this.recording, call.method);
    context.fillRect(left, top, width > 3 ? width - 1 : width, CALL_HEIGHT - 1);
    context.fillStyle = alarm;
    if (call.outcome) context.fillRect(left + Math.max(width - 4, 0), top, 3, CALL_HEIGHT - 1);
    if (width < 30) return;
    const name = shorten(splitName(methods[call.method], kinds[call.method])[1], 200);
    context.save();
    context.beginPath();
    context.rect(left, top, width - 6, CALL_HEIGHT);
    context.clip();
    context.fillStyle = "#161a24";
    const label = [name, formatValue(call.duration, "ns"), call.outcome].filter(Boolean);
    context.fillText(label.join(" · "), left + 4, top + CALL_HEIGHT / 2);
    context.restore();
  }

  /** A thin box can be hit from two pixels away.
   * @param {number} x @param {number} y */
  boxAt(x, y) {
    const distance = (/** @type {CallBox} */ box) =>
      Math.max(box.left - x, x - box.left - box.width, 0);
    return this.boxes
      .filter((box) => y >= box.top && y < box.top + CALL_HEIGHT && distance(box) <= 2)
      .sort((a, b) => distance(a) - distance(b) || b.call.duration - a.call.duration)[0];
  }

  /** @param {Call} call */
  describe({ method, thread, start, duration, outcome }) {
    return [
      this.recording.methods[method],
      [formatValue(duration, "ns"), outcome].filter(Boolean).join(", "),
      `From ${formatOffset(start, 1e6)} on ${threadLabel(this.recording.threads[thread])}`,
    ];
  }
}
