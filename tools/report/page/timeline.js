// The chosen measure over time, and the window that the reader selects on it.
/* exported Timeline */
"use strict";

const AXIS_HEIGHT = 17;
const SHORTEST_DRAG = 3;

/** The smallest of 1, 2, 5, 10, 20… that is at least `size`.
 * @param {number} size */
function roundStep(size) {
  const power = 10 ** Math.floor(Math.log10(size));
  return power * ([1, 2, 5].find((factor) => factor * power >= size) || 10);
}

/** @param {number} nanoseconds Since the start. @param {number} step Between labels. */
function formatOffset(nanoseconds, step) {
  if (step < 1e6) return `${Number((nanoseconds / 1e6).toFixed(3))} ms`;
  const seconds = Number(
    (nanoseconds / 1e9).toFixed(Math.max(0, 9 - Math.floor(Math.log10(step)))),
  );
  if (seconds < 120) return `${seconds} s`;
  return `${Math.floor(seconds / 60)} min ${Number((seconds % 60).toFixed(3))} s`;
}

/** On a plate, so that it can be read over any bar. It stays inside the canvas.
 * @param {CanvasRenderingContext2D} context @param {string} text @param {number} x
 * @param {number} y @param {string} color */
function paintLabel(context, text, x, y, color) {
  const width = context.measureText(text).width + 8;
  const left = Math.max(Math.min(x, context.canvas.clientWidth - width), 0);
  context.globalAlpha = 0.8;
  context.fillStyle = cssColor("card");
  context.fillRect(left, y - 6.5, width, 13);
  context.globalAlpha = 1;
  context.fillStyle = cssColor(color);
  context.fillText(text, left + 4, y + 0.5);
}

class Timeline {
  /** @param {Recording} recording @param {(window: [number, number] | null) => void} onSelect */
  constructor(recording, onSelect) {
    this.recording = recording;
    this.canvas = byId("timeline");
    /** @type {[number, number]} The ticks from edge to edge. */
    this.range = [0, 1];
    /** @type {[number, number] | null} */
    this.window = null;
    /** @type {Float64Array[]} By side and bucket. */
    this.sums = [];
    this.step = 1;
    /** @type {Unit} */
    this.unit = "count";
    /** @type {number | null} */
    this.dragStart = null;
    /** @type {Mark[]} */
    this.marks = [];
    this.onSelect = onSelect;
    this.afterPaint = () => {};
    this.listenTo(
      this.canvas,
      (event) => this.describe(this.tickAt(event.offsetX)),
      () => onSelect(null),
    );
    this.canvas.addEventListener("keydown", (event) => this.press(event));
  }

  /** Lets a drag across a canvas on this axis select a window.
   * @param {HTMLElement} canvas @param {(event: MouseEvent) => string[]} describe
   * @param {(event: MouseEvent) => void} onClick */
  listenTo(canvas, describe, onClick) {
    canvas.addEventListener("pointerdown", (event) => {
      if (event.button !== 0) return;
      this.dragStart = event.offsetX;
      canvas.setPointerCapture(event.pointerId);
    });
    canvas.addEventListener("pointermove", (event) => {
      showTip(event, describe(event));
      if (this.dragStart === null) return;
      this.window = this.dragged(this.dragStart, event.offsetX) || this.window;
      this.paint();
    });
    canvas.addEventListener("pointerup", (event) => {
      if (this.dragStart === null) return;
      const window = this.dragged(this.dragStart, event.offsetX);
      if (window) this.onSelect(window);
      else onClick(event);
    });
    canvas.addEventListener("lostpointercapture", () => (this.dragStart = null));
    canvas.addEventListener("pointerleave", hideTip);
  }

  /** @param {KeyboardEvent} event */
  press(event) {
    const [from, to] = this.window || this.range;
    /** @type {Record<string, [shift: number, scale: number]>} */
    const moves = { ArrowLeft: [-0.5, 1], ArrowRight: [0.5, 1], "+": [0, 0.5], "-": [0, 2] };
    const move = moves[event.key === "=" ? "+" : event.key];
    if (!move || event.altKey || event.ctrlKey || event.metaKey) return;
    event.preventDefault();
    const [first, end] = this.range;
    const span = Math.min(Math.ceil((to - from) * move[1]), end - first);
    const middle = (from + to) / 2 + (to - from) * move[0];
    const start = Math.min(Math.max(Math.round(middle - span / 2), first), end - span);
    this.onSelect(span === end - first ? null : [start, start + span]);
  }

  /** Call paint next.
   * @param {Filters} filters @param {[number, number] | null} range */
  measure(filters, range) {
    const { sides, series, measures } = this.recording;
    const ticks = Math.max(...sides.map((side) => side.ticks));
    this.range = range || [0, ticks];
    this.window = filters.window;
    this.unit = measures[filters.measure].unit;
    const span = this.range[1] - this.range[0];
    // With only a few samples in each, the bars would show the sampling interval and not the load.
    const rows = series.reduce(
      (sum, run) => sum + (run.measure === filters.measure ? run.rows : 0),
      0,
    );
    const wanted = Math.max(30, (rows * span) / ticks / sides.length / 10);
    this.step = Math.ceil(span / Math.max(1, Math.min(this.canvas.clientWidth / 5, wanted)));
    const buckets = { from: this.range[0], step: this.step, count: Math.ceil(span / this.step) };
    this.sums = sides.map((_, side) => sumByTime(this.recording, filters, side, buckets));
    const marks = livesOf(this.recording, filters).flatMap((life) => life.marks);
    // A build has thousands of ends, which are no news.
    const news = marks.filter(({ bad, text }) => bad || text.startsWith("Trigger"));
    this.marks = sides.length === 2 ? [] : marks.length > 5 ? news.slice(-50) : marks;
  }

  /** @param {number} x */
  tickAt(x) {
    const part = Math.min(Math.max(x / this.canvas.clientWidth, 0), 1);
    return this.range[0] + part * (this.range[1] - this.range[0]);
  }

  /** @param {number} tick */
  xOf(tick) {
    return ((tick - this.range[0]) / (this.range[1] - this.range[0])) * this.canvas.clientWidth;
  }

  /** @param {number} start @param {number} end @returns {[number, number] | null} */
  dragged(start, end) {
    if (Math.abs(end - start) < SHORTEST_DRAG) return null;
    const from = Math.floor(this.tickAt(Math.min(start, end)));
    return [from, Math.max(from + 1, Math.ceil(this.tickAt(Math.max(start, end))))];
  }

  /** @param {[number, number]} window */
  describeWindow([from, to]) {
    const { tick } = this.recording;
    const precision = ((to - from) * tick) / 50;
    return `${formatOffset(from * tick, precision)} to ${formatOffset(to * tick, precision)}`;
  }

  /** @param {number} weight Of one bucket. */
  rate(weight) {
    return `${formatValue((weight * 1e9) / (this.step * this.recording.tick), this.unit)} a second`;
  }

  /** @param {number} at */
  describeTime(at) {
    const { sides, tick } = this.recording;
    const offset = formatOffset(at * tick, this.step * tick);
    const clock = new Date(sides[0].start + (at * tick) / 1e6).toISOString().slice(11, 23);
    return sides.length === 2 ? offset : `${offset} (${clock} UTC)`;
  }

  /** @param {number} at */
  describe(at) {
    const { sides } = this.recording;
    const bucket = Math.min(Math.floor((at - this.range[0]) / this.step), this.sums[0].length - 1);
    const labels = sides.length === 2 ? ["Base: ", "New: "] : [""];
    const causes = sides
      .flatMap((side) => side.losses)
      .filter(({ from, to }) => at > from - this.step && at < to + this.step)
      .map((loss) => `Data lost: ${loss.cause}`);
    return [
      this.describeTime(at),
      ...this.sums.map((sums, side) => labels[side] + this.rate(sums[bucket])),
      ...new Set(causes),
      ...this.marks.filter(({ tick }) => Math.abs(tick - at) <= this.step).map(({ text }) => text),
    ];
  }

  paint() {
    const context = prepareCanvas(this.canvas, 11);
    const height = this.canvas.clientHeight - AXIS_HEIGHT;
    this.paintAxis(context, height);
    const peak = Math.max(...this.sums.flatMap((sums) => [...sums]));
    if (peak > 0) this.paintLoad(context, height, peak);
    this.paintOverlay(context, height);
    const key = this.sums.length === 2 ? " · bars: new · line: base" : "";
    if (peak > 0) paintLabel(context, `peak ${this.rate(peak)}${key}`, 2, 9, "muted");
    this.marks.slice(-3).forEach(({ tick, text, bad }, index) => {
      if (tick < this.range[0] || tick > this.range[1]) return;
      const y = 22 + 14 * index;
      paintLabel(context, shorten(text, 60), this.xOf(tick), y, bad ? "worse" : "text");
    });
    this.afterPaint();
  }

  /** What belongs to a time and to no track: losses, marks and the window.
   * @param {CanvasRenderingContext2D} context @param {number} height */
  paintOverlay(context, height) {
    for (const { tick, bad } of this.marks) {
      context.fillStyle = cssColor(bad ? "worse" : "muted");
      context.fillRect(this.xOf(tick) - 1.5, 0, 1.5, height);
    }
    context.fillStyle = cssColor("worse");
    for (const { from, to } of this.recording.sides.flatMap((side) => side.losses)) {
      const width = Math.max(this.xOf(to) - this.xOf(from), 2);
      const left = Math.min(this.xOf(from), this.xOf(this.range[1]) - 2);
      context.globalAlpha = 0.22;
      context.fillRect(left, 0, width, height);
      context.globalAlpha = 1;
      context.fillRect(left, 0, width, 4);
    }
    if (this.window) this.paintWindow(context, height, this.window);
  }

  /** @param {CanvasRenderingContext2D} context @param {number} height */
  paintAxis(context, height) {
    const { tick } = this.recording;
    const [from, to] = this.range.map((edge) => edge * tick);
    const step = roundStep((to - from) / Math.max(1, this.canvas.clientWidth / 100));
    const [line, muted] = [cssColor("line"), cssColor("muted")];
    for (let time = Math.ceil(from / step) * step; time < to; time += step) {
      const x = Math.round(this.xOf(time / tick));
      context.fillStyle = line;
      context.fillRect(x, 0, 1, height + AXIS_HEIGHT);
      context.fillStyle = muted;
      const label = formatOffset(time, step);
      if (x + 5 + context.measureText(label).width <= this.canvas.clientWidth)
        context.fillText(label, x + 5, height + 11);
    }
  }

  /** The last side as bars; the base, if there is one, as a line.
   * @param {CanvasRenderingContext2D} context @param {number} height @param {number} peak */
  paintLoad(context, height, peak) {
    const width = this.xOf(this.range[0] + this.step);
    const scale = (height - 15) / peak;
    context.fillStyle = cssColor("bars");
    this.sums[this.sums.length - 1].forEach((sum, bucket) => {
      if (sum > 0) context.fillRect(bucket * width, height, width - 1, -Math.max(sum * scale, 1));
    });
    if (this.sums.length === 2) {
      context.strokeStyle = cssColor("base");
      context.lineWidth = 1.5;
      this.sums[0].forEach((sum, bucket) => {
        context.lineTo(bucket * width, height - sum * scale);
        context.lineTo((bucket + 1) * width, height - sum * scale);
      });
      context.stroke();
    }
  }

  /** @param {CanvasRenderingContext2D} context @param {number} height
   * @param {[number, number]} window */
  paintWindow(context, height, window) {
    const [left, right] = window.map((tick) => this.xOf(tick));
    context.fillStyle = cssColor("card");
    context.globalAlpha = 0.65;
    context.fillRect(0, 0, left, height);
    context.fillRect(right, 0, this.canvas.clientWidth - right, height);
    context.globalAlpha = 1;
    context.strokeStyle = cssColor("accent");
    context.lineWidth = 1.5;
    context.strokeRect(left, 1, right - left, height - 1);
  }
}
