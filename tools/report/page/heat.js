// The heat map: a column for each second, from bottom to top. It shows what recurs within seconds.
/* exported HeatMap */
"use strict";

const HEAT_ROWS = 25;
const MOST_HEAT_COLUMNS = 300;

class HeatMap {
  /** @param {Recording} recording @param {Timeline} timeline
   * @param {(window: [number, number]) => void} onSelect */
  constructor(recording, timeline, onSelect) {
    this.recording = recording;
    this.timeline = timeline;
    this.canvas = byId("heat");
    this.cells = { from: 0, step: 1, count: 0 };
    this.sums = new Float64Array();
    let first = 0;
    this.canvas.addEventListener("pointerdown", (event) => (first = this.cellAt(event)));
    this.canvas.addEventListener("pointerup", (event) =>
      onSelect(this.windowOf(first, this.cellAt(event))),
    );
    this.canvas.addEventListener("pointermove", (event) => {
      const cell = this.cellAt(event);
      const window = timeline.describeWindow(this.windowOf(cell, cell));
      showTip(event, [window, formatValue(this.sums[cell], timeline.unit)]);
    });
    this.canvas.addEventListener("pointerleave", hideTip);
  }

  /** @param {MouseEvent} event */
  cellAt({ offsetX, offsetY }) {
    /** @param {number} part @param {number} count */
    const place = (part, count) => Math.min(Math.max(Math.floor(part * count), 0), count - 1);
    const column = place(offsetX / this.canvas.clientWidth, this.cells.count / HEAT_ROWS);
    return column * HEAT_ROWS + place(1 - offsetY / this.canvas.clientHeight, HEAT_ROWS);
  }

  /** @param {number} one @param {number} other @returns {[number, number]} */
  windowOf(one, other) {
    const { from, step } = this.cells;
    const [first, end] = [Math.min(one, other), Math.max(one, other) + 1];
    return [Math.floor(from + first * step), Math.ceil(from + end * step)];
  }

  /** After the timeline.
   * @param {State} state */
  show(state) {
    byId("heat-chart").hidden = !state.heat;
    if (!state.heat) return;
    const { tick, sides } = this.recording;
    const [from, to] = this.timeline.range;
    const seconds = Math.ceil(((to - from) * tick) / 1e9);
    const inColumn = Math.ceil(seconds / MOST_HEAT_COLUMNS);
    const columns = Math.ceil(seconds / inColumn);
    this.cells = { from, step: (inColumn * 1e9) / tick / HEAT_ROWS, count: columns * HEAT_ROWS };
    this.sums = sumByTime(this.recording, state, sides.length - 1, this.cells);
    byId("heat-note").textContent =
      `Each column is ${inColumn} s, from bottom to top. Click or drag to select a window.`;
    const context = prepareCanvas(this.canvas, 11);
    const width = this.canvas.clientWidth / columns;
    const height = this.canvas.clientHeight / HEAT_ROWS;
    const peak = Math.max(...this.sums);
    const [inside, outside] = [cssColor("accent"), cssColor("muted")];
    const window = state.window || [0, Infinity];
    this.sums.forEach((sum, cell) => {
      if (sum === 0) return;
      const middle = from + (cell + 0.5) * this.cells.step;
      context.fillStyle = middle >= window[0] && middle < window[1] ? inside : outside;
      context.globalAlpha = 0.1 + (0.9 * sum) / peak;
      const y = (HEAT_ROWS - 1 - (cell % HEAT_ROWS)) * height;
      context.fillRect(Math.floor(cell / HEAT_ROWS) * width, y, width - 1, height - 1);
    });
  }
}
