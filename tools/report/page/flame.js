// The canvas covers only the rows in view: a stack of 2,048 frames is taller than a canvas can be.
/* exported FlameGraph */
"use strict";

const ROW_HEIGHT = 19;
const NARROWEST_FRAME = 0.6;

/**
 * @typedef {{frame: Frame, left: number, width: number}} Box
 * @typedef {object} FlameScene
 * @property {Frame} root
 * @property {Frame} zoomed Fills the width.
 * @property {number} side Whose weights give the widths.
 * @property {Unit} unit
 * @property {Uint8Array | null} fits By method, during a search.
 * @property {boolean} scaled Whether the base's figures are.
 */

class FlameGraph {
  /** @param {Recording} recording @param {(frame: Frame) => void} onZoom */
  constructor(recording, onZoom) {
    this.recording = recording;
    this.canvas = byId("flame");
    this.scroller = byId("flame-scroller");
    /** @type {FlameScene | null} */
    this.scene = null;
    /** @type {Box[][]} By depth. */
    this.boxes = [];
    /** @type {Box | null} Where the arrow keys are. */
    this.cursor = null;
    this.textColor = "";

    this.canvas.addEventListener("keydown", (event) => {
      if (event.key === "Enter" && this.cursor) onZoom(this.cursor.frame);
      else if (event.key.startsWith("Arrow") && !event.altKey) this.move(event.key);
      else return;
      event.preventDefault();
    });
    this.canvas.addEventListener("blur", () => {
      this.cursor = null;
      hideTip();
      this.paint();
    });
    this.scroller.addEventListener("scroll", () => {
      hideTip();
      this.paint();
    });
    this.canvas.addEventListener("mouseleave", hideTip);
    this.canvas.addEventListener("mousemove", (event) => {
      const frame = this.frameAt(event);
      this.canvas.style.cursor = frame ? "pointer" : "";
      if (frame && this.scene) showTip(event, this.describe(frame, this.scene));
      else hideTip();
    });
    this.canvas.addEventListener("click", (event) => {
      const frame = this.frameAt(event);
      if (frame) onZoom(frame);
    });
  }

  /** @param {string} key */
  move(key) {
    if (!this.scene || this.scroller.hidden) return;
    const box = this.cursor || this.boxes[this.scene.zoomed.depth][0];
    const { depth, parent } = box.frame;
    const row = this.boxes[depth];
    const below = (this.boxes[depth + 1] || []).filter(({ frame }) => frame.parent === box.frame);
    /** @type {Record<string, Box | undefined>} */
    const next = {
      ArrowLeft: row[row.indexOf(box) - 1],
      ArrowRight: row[row.indexOf(box) + 1],
      ArrowUp: (this.boxes[depth - 1] || []).find(({ frame }) => frame === parent),
      ArrowDown: below.sort((a, b) => b.width - a.width)[0],
    };
    const { frame, left } = (this.cursor = next[key] || box);
    const y = frame.depth * ROW_HEIGHT;
    const { scrollTop, clientHeight } = this.scroller;
    this.scroller.scrollTop = Math.min(y, Math.max(scrollTop, y + ROW_HEIGHT - clientHeight));
    this.paint();
    const corner = this.canvas.getBoundingClientRect();
    const clientY = corner.top + y - this.scroller.scrollTop;
    showTip({ clientX: corner.left + left, clientY }, this.describe(frame, this.scene));
  }

  /** @param {FlameScene} scene @param {boolean} isNew Whether it shows other frames. */
  show(scene, isNew) {
    this.scene = scene;
    this.cursor = null;
    this.scroller.hidden = scene.root.total[scene.side] === 0;
    if (this.scroller.hidden) return;
    this.layOut(scene, this.canvas.clientWidth);
    byId("flame-extent").style.height = `${this.boxes.length * ROW_HEIGHT}px`;
    this.canvas.style.height = `${this.scroller.clientHeight}px`;
    if (isNew) this.scroller.scrollTop = Math.max(this.depthOfInterest(scene) - 8, 0) * ROW_HEIGHT;
    this.paint();
  }

  /** That of the widest match, or else of the zoomed frame.
   * @param {FlameScene} scene */
  depthOfInterest({ fits, zoomed }) {
    const found = this.boxes.flat().filter(({ frame }) => fits && fits[frame.method] === INCLUDED);
    const widest = found.sort((a, b) => b.width - a.width)[0];
    return Math.max(zoomed.depth, widest ? widest.frame.depth : 0);
  }

  /** @param {FlameScene} scene @param {number} width */
  layOut({ zoomed, side }, width) {
    this.boxes = [];
    for (let frame = zoomed.parent; frame; frame = frame.parent) {
      this.boxes[frame.depth] = [{ frame, left: 0, width }];
    }
    const scale = width / zoomed.total[side];
    for (let row = [{ frame: zoomed, left: 0, width }]; row.length > 0;) {
      this.boxes.push(row);
      const below = [];
      for (const box of row) {
        let left = box.left;
        for (const frame of box.frame.children()) {
          const span = frame.total[side] * scale;
          if (span >= NARROWEST_FRAME) below.push({ frame, left, width: span });
          left += span;
        }
      }
      row = below;
    }
  }

  paint() {
    if (!this.scene) return;
    const context = prepareCanvas(this.canvas, 12);
    this.textColor = cssColor("text");
    const top = this.scroller.scrollTop;
    const first = Math.floor(top / ROW_HEIGHT);
    const count = Math.ceil(this.canvas.clientHeight / ROW_HEIGHT) + 1;
    for (const row of this.boxes.slice(first, first + count)) {
      for (const box of row)
        this.paintBox(context, this.scene, box, box.frame.depth * ROW_HEIGHT - top);
    }
    if (!this.cursor) return;
    const { frame, left, width } = this.cursor;
    context.globalAlpha = 1;
    context.strokeStyle = cssColor("text");
    context.lineWidth = 2;
    context.strokeRect(left + 1, frame.depth * ROW_HEIGHT - top + 1, width - 2, ROW_HEIGHT - 3);
  }

  /** @param {CanvasRenderingContext2D} context @param {FlameScene} scene @param {Box} box
   * @param {number} y */
  paintBox(context, { zoomed, fits }, { frame, left, width }, y) {
    const matched = fits !== null && fits[frame.method] === INCLUDED;
    const faded = !matched && (frame.depth < zoomed.depth || fits !== null);
    context.globalAlpha = faded ? 0.3 : 1;
    if (matched) context.fillStyle = MATCH_COLOR;
    else if (frame.total.length === 2)
      context.fillStyle = changeColor(frame.total[0], frame.total[1]);
    else context.fillStyle = methodColor(this.recording, frame.method);
    context.beginPath();
    context.roundRect(left, y, width > 3 ? width - 1 : width, ROW_HEIGHT - 1, width > 8 ? 2 : 0);
    context.fill();
    if (width < 30) return;
    context.globalAlpha = 1;
    context.fillStyle = faded ? this.textColor : "#161a24";
    context.fillText(this.fitLabel(context, frame.method, width - 9), left + 4, y + ROW_HEIGHT / 2);
  }

  /** Gives up the package first, then the class, then the end of the name.
   * @param {CanvasRenderingContext2D} context @param {number} method @param {number} room */
  fitLabel(context, method, room) {
    const kind = this.recording.kinds[method];
    const name = shorten(this.recording.methods[method], 400);
    const [, brief] = splitName(name, kind);
    let label = kind === "j" ? brief.slice(brief.indexOf(".") + 1) : brief;
    const fitting = [name, brief].find((text) => context.measureText(text).width <= room);
    if (fitting !== undefined) return fitting;
    for (let width; (width = context.measureText(label).width) > room && label.length > 1;) {
      label = shorten(label, Math.max(1, Math.floor((label.length * room) / width)));
    }
    return label;
  }

  /** @param {MouseEvent} event */
  frameAt({ offsetX, offsetY }) {
    const row = this.boxes[Math.floor((offsetY + this.scroller.scrollTop) / ROW_HEIGHT)] || [];
    const box = row.find(({ left, width }) => offsetX >= left && offsetX < left + width);
    return box ? box.frame : null;
  }

  /** @param {Frame} frame @param {FlameScene} scene */
  describe({ method, total, self }, { root, unit, scaled }) {
    /** @param {string} label @param {number} weight @param {number} side */
    const line = (label, weight, side) =>
      `${label} ${formatValue(weight, unit)} (${formatPercent(weight, root.total[side])})`;
    const lines = [this.recording.methods[method]];
    if (total.length === 2) {
      const ratio = formatRatio(total[0], total[1]);
      const change = `${formatChange(total[1] - total[0], unit)} (${ratio})`;
      const [base, mark] = scaled ? ["Base, scaled", "≈"] : ["Base", ""];
      lines.push(line(base, total[0], 0), line("New", total[1], 1));
      return [...lines, `Change ${mark}${change}`];
    }
    return [...lines, line("Total", total[0], 0), ...self.map((weight) => line("Self", weight, 0))];
  }
}
