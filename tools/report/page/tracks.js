// What lies below the timeline, on its axis: load, memory and pauses, and each thread's states.
/* exported Tracks, livesOf */
"use strict";

const TRACK_HEIGHT = 34;
const LANE_HEIGHT = 15;
const MOST_LANES = 12;
const BUCKET_WIDTH = 3;

/** @type {[label: string, color: string][]} A lane shows the one that has most of a moment. */
const THREAD_STATES = [
  ["Running", "running"],
  ["Waiting for a processor", "runnable"],
  ["Waiting for a lock", "worse"],
  ["Waiting", "base"],
  ["Idle", "line"],
];

/**
 * @typedef {object} Track
 * @property {string} label
 * @property {string} color
 * @property {Float64Array} values By bucket.
 * @property {(value: number) => string} format
 * @property {number} [least] The smallest value that fills the height.
 * @typedef {{thread: number, states: Float64Array[]}} Lane By state and bucket.
 */

/** @param {Recording} recording @param {Filters} filters */
function livesOf({ story, threads }, filters) {
  const picked = new Set(filters.threads.map((thread) => threads[thread].process));
  if (filters.process >= 0) picked.add(filters.process);
  return story.lives.filter(({ process }) => picked.size === 0 || picked.has(process));
}

class Tracks {
  /** @param {Recording} recording @param {Timeline} timeline
   * @param {(thread: number) => void} onPick */
  constructor(recording, timeline, onPick) {
    this.recording = recording;
    this.timeline = timeline;
    this.canvas = byId("tracks");
    /** @type {Track[]} */
    this.tracks = [];
    /** @type {Lane[]} */
    this.lanes = [];
    this.buckets = { from: 0, step: 1, count: 0 };
    timeline.listenTo(
      this.canvas,
      (event) => this.describe(event),
      (event) => {
        const lane = this.laneAt(event.offsetY);
        if (lane) onPick(lane.thread);
      },
    );
    timeline.afterPaint = () => this.paint();
  }

  /** Calls `visit` with each row of a thread's time, and the state that it stands for.
   * @param {Filters} filters @param {(row: number, thread: number, state: number) => void} visit */
  forEachState(filters, visit) {
    const { measures, groups, rows } = this.recording;
    const ofGroup = groups.map(({ state }) => (state === "lock" ? 2 : state === "idle" ? 4 : 3));
    ["cpu", "runnable", "wall"].forEach((name, state) => {
      const measure = measures.findIndex((one) => one.name === name && one.unit === "ns");
      const all = { ...filters, measure, idle: true, group: -1, window: this.timeline.range };
      forEachRow(this.recording, all, 0, (row, _, thread, picked) => {
        if (picked) visit(row, thread, name === "wall" ? ofGroup[rows.group[row]] : state);
      });
    });
  }

  /** Before the timeline paints.
   * @param {Filters} filters */
  measure(filters) {
    const { sides, threads, rows, tick } = this.recording;
    if (sides.length === 2) return;
    const [from, to] = this.timeline.range;
    const count = Math.max(Math.floor(this.timeline.canvas.clientWidth / BUCKET_WIDTH), 1);
    const buckets = (this.buckets = { from, step: (to - from) / count, count });
    const makeStates = () => THREAD_STATES.map(() => new Float64Array(count));
    /** A CPU sample stands for the time before it.
     * @param {Float64Array} sums @param {number} row @param {number} state */
    const add = (sums, row, state) => {
      const span = state === 0 ? Math.min(rows.weight[row], 1e8) / tick : rows.span[row];
      spread(sums, buckets, rows.tick[row] - (state === 0 ? span : 0), span, rows.weight[row]);
    };
    const all = makeStates();
    const busy = new Float64Array(threads.length);
    this.forEachState(filters, (row, thread, state) => {
      // Time without a sample has no thread, and comes in lumps.
      if (state === 4 || threads[thread].id === 0) return;
      add(all[state === 2 ? 3 : state], row, state);
      busy[thread] += rows.weight[row];
    });
    const busiest = [...busy.keys()].filter((thread) => busy[thread] > 0);
    this.lanes = busiest
      .sort((a, b) => busy[b] - busy[a])
      .slice(0, MOST_LANES)
      .map((thread) => ({ thread, states: makeStates() }));
    const byThread = new Map(this.lanes.map((lane) => [lane.thread, lane]));
    this.forEachState(filters, (row, thread, state) => {
      const lane = byThread.get(thread);
      if (lane) add(lane.states[state], row, state);
    });
    this.tracks = this.makeTracks(all, livesOf(this.recording, filters));
    const height = this.tracks.length * TRACK_HEIGHT + this.lanes.length * LANE_HEIGHT;
    this.canvas.style.height = `${height}px`;
    this.canvas.setAttribute("aria-label", this.tracks.map(({ label }) => label).join(", "));
    byId("track-chart").hidden = height === 0;
    byId("states").replaceChildren(
      ...THREAD_STATES.map(([label, color]) => element("li", "", swatch(cssColor(color)), label)),
      element("li", "gap"),
      element("li", "", `The ${this.lanes.length} busiest of ${plural(busiest.length, "thread")}`),
    );
    byId("states").hidden = this.lanes.length === 0;
  }

  /** @param {Float64Array[]} states @param {Life[]} lives @returns {Track[]} */
  makeTracks(states, lives) {
    const { from, step, count } = this.buckets;
    const length = step * this.recording.tick;
    /** Each point holds until the next.
     * @param {"heap" | "resident" | "throttled"} name */
    const level = (name) => {
      const values = new Float64Array(count);
      const bucketOf = (/** @type {number} */ tick) =>
        Math.max(Math.floor((tick - from) / step), 0);
      for (const { [name]: points, end } of lives) {
        points.forEach(([tick, value], at) => {
          const next = points[at + 1] ? points[at + 1][0] : Math.max(end, tick + step);
          for (let bucket = bucketOf(tick); bucket < Math.min(bucketOf(next), count); bucket++)
            values[bucket] = name === "throttled" ? value : values[bucket] + value;
        });
      }
      return values;
    };
    const paused = new Float64Array(count);
    for (const [start, end, total] of lives.flatMap(({ pauses }) => pauses))
      spread(paused, this.buckets, start, end - start, total);
    const mean = (/** @type {string} */ noun) => (/** @type {number} */ value) => {
      const figure = Number((value / length).toPrecision(2));
      return `${figure} ${noun}${figure === 1 ? "" : "s"}`;
    };
    const least = length;
    const bytes = (/** @type {number} */ value) => formatValue(value, "bytes");
    /** @type {Track[]} */
    const tracks = [
      { label: "CPU", color: "running", values: states[0], format: mean("core"), least },
      { label: "Runnable", color: "runnable", values: states[1], format: mean("thread"), least },
      { label: "Waiting", color: "base", values: states[3], format: mean("thread"), least },
      { label: "Heap after GC", color: "memory", values: level("heap"), format: bytes },
      { label: "Resident", color: "memory", values: level("resident"), format: bytes },
      {
        label: "GC pauses",
        color: "worse",
        values: paused,
        format: (value) => `${formatPercent(value, length)} of the time`,
      },
      {
        label: "Throttled",
        color: "worse",
        values: level("throttled"),
        format: (value) => `${formatPercent(value, 1)} of periods`,
      },
    ];
    return tracks.filter(({ values }) => values.some((value) => value > 0));
  }

  /** @param {Lane} lane @param {number} bucket @returns {number} -1 if it was not seen. */
  stateAt({ states }, bucket) {
    const weights = states.map((sums) => sums[bucket]);
    const most = Math.max(...weights);
    return most > 0 ? weights.indexOf(most) : -1;
  }

  /** @param {number} y @returns {Lane | undefined} */
  laneAt(y) {
    return this.lanes[Math.floor((y - this.tracks.length * TRACK_HEIGHT) / LANE_HEIGHT)];
  }

  /** @param {MouseEvent} event */
  describe({ offsetX, offsetY }) {
    const { from, step, count } = this.buckets;
    const at = this.timeline.tickAt(offsetX);
    const bucket = Math.min(Math.floor((at - from) / step), count - 1);
    const lane = this.laneAt(offsetY);
    const time = this.timeline.describeTime(at);
    if (!lane)
      return [time, ...this.tracks.map((one) => `${one.label}: ${one.format(one.values[bucket])}`)];
    const [state] = THREAD_STATES[this.stateAt(lane, bucket)] || ["Not seen"];
    return [threadLabel(this.recording.threads[lane.thread]), state, time];
  }

  paint() {
    if (byId("track-chart").hidden) return;
    const context = prepareCanvas(this.canvas, 11);
    const width = this.canvas.clientWidth / this.buckets.count;
    /** @type {[string, number][]} */
    const labels = [];
    let top = 0;
    for (const { label, color, values, format, least } of this.tracks) {
      const peak = Math.max(...values);
      top += TRACK_HEIGHT;
      context.fillStyle = cssColor(color);
      for (const [bucket, value] of values.entries()) {
        const height = Math.max((value / Math.max(peak, least || 0)) * (TRACK_HEIGHT - 8), 1);
        if (value > 0) context.fillRect(bucket * width, top - 3, width + 0.5, -height);
      }
      labels.push([`${label} · peak ${format(peak)}`, top - TRACK_HEIGHT + 11]);
    }
    const colors = THREAD_STATES.map(([, color]) => cssColor(color));
    for (const lane of this.lanes) {
      for (let bucket = 0; bucket < this.buckets.count; bucket++) {
        const state = this.stateAt(lane, bucket);
        context.fillStyle = colors[state];
        if (state >= 0) context.fillRect(bucket * width, top + 1, width + 0.5, LANE_HEIGHT - 2);
      }
      labels.push([shorten(this.recording.threads[lane.thread].name, 40), top + LANE_HEIGHT / 2]);
      top += LANE_HEIGHT;
    }
    this.timeline.paintOverlay(context, top);
    for (const [label, y] of labels) paintLabel(context, label, 0, y, "text");
  }
}
