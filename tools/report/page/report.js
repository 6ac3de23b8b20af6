// Holds what the reader has chosen, and redraws what a choice affects.
"use strict";

/**
 * @typedef {object} Looks
 * @property {boolean} inverted
 * @property {boolean} baseWidths
 * @property {number[]} zoom Methods, from the root down.
 * @property {string} search
 * @property {string} sortBy
 * @property {[number, number] | null} magnified The ticks that the timeline shows.
 *
 * @typedef {Filters & Looks} State
 */

const FILTER_KEYS = ["measure", "process", "threads", "threadSearch", "window", "shares"];

/** @param {string} id */
function field(id) {
  return /** @type {HTMLInputElement} */ (byId(id));
}

/** @param {string} id @param {[number, string][]} options @param {number} chosen */
function fillSelect(id, options, chosen) {
  byId(id).textContent = "";
  for (const [value, label] of options) {
    byId(id).append(new Option(shorten(label, 100), String(value), false, value === chosen));
  }
}

class Report {
  /** @param {Recording} recording */
  constructor(recording) {
    this.recording = recording;
    this.comparing = recording.sides.length === 2;
    /** @type {State} */
    this.state = {
      measure: 0,
      process: -1,
      threads: [],
      threadSearch: "",
      window: null,
      shares: false,
      inverted: false,
      baseWidths: false,
      zoom: [],
      search: "",
      magnified: null,
      sortBy: this.comparing ? "Δ self" : "Self",
    };
    /** @type {Sums[]} */
    this.sums = [];
    /** @type {{self: Float64Array, total: Float64Array}[]} */
    this.byMethod = [];
    /** @type {Frame | null} */
    this.root = null;
    this.flame = new FlameGraph(recording, (frame) => this.change({ zoom: pathTo(frame) }));
    this.timeline = new Timeline(recording, (window) =>
      this.change({ window: window || this.state.magnified }),
    );
    this.calls = new CallChart(recording, this.timeline);
    this.listen();
  }

  listen() {
    /** @param {string} id @param {string} type @param {(value: string) => Partial<State>} choice */
    const on = (id, type, choice) =>
      byId(id).addEventListener(type, () => this.change(choice(field(id).value)));
    on("event", "change", (value) => ({ measure: Number(value), zoom: [] }));
    on("process", "change", (value) => ({ process: Number(value), threads: [] }));
    on("thread", "change", (value) => ({ threads: Number(value) < 0 ? [] : [Number(value)] }));
    on("thread-search", "input", (threadSearch) => ({ threadSearch, threads: [] }));
    on("search", "input", (search) => ({ search }));
    on("shares", "change", () => ({ shares: field("shares").checked }));
    on("top-down", "click", () => ({ inverted: false, zoom: [] }));
    on("inverted", "click", () => ({ inverted: true, zoom: [] }));
    on("new-widths", "click", () => ({ baseWidths: false }));
    on("base-widths", "click", () => ({ baseWidths: true }));
    on("unzoom", "click", () => ({ zoom: [] }));
    on("magnify", "click", () => ({ magnified: this.state.window }));
    on("all-time", "click", () => ({ window: null, magnified: null }));
    addEventListener("keydown", (event) => this.press(event));
    addEventListener("resize", () => this.change({}));
    matchMedia("(prefers-color-scheme: dark)").addEventListener("change", () => this.change({}));
  }

  /** @param {KeyboardEvent} event */
  press(event) {
    if (
      event.target instanceof HTMLInputElement ||
      event.target instanceof HTMLSelectElement ||
      event.ctrlKey ||
      event.metaKey ||
      event.altKey
    )
      return;
    if (event.key === "/") field("search").select();
    else if (event.key === "i") this.change({ inverted: !this.state.inverted, zoom: [] });
    else if (event.key === "Escape") this.change({ zoom: [], search: "" });
    else return;
    event.preventDefault();
  }

  /** @param {Partial<State>} choices */
  change(choices) {
    const state = Object.assign(this.state, choices);
    const { recording } = this;
    hideTip();
    if (!this.root || FILTER_KEYS.some((key) => key in choices)) {
      this.sums = select(recording, state);
      this.byMethod = this.sums.map((sums) => sumByMethod(recording, sums));
      this.root = null;
      this.showSelection();
    }
    if (!this.root || "inverted" in choices) {
      this.root = (state.inverted ? invertedRoot : topDownRoot)(recording.nodes, this.sums);
    }
    const side = this.comparing && !state.baseWidths ? 1 : 0;
    const zoomed = followPath(this.root, state.zoom, side);
    const matches = this.search(side);
    this.showControls(zoomed.total[side] > 0);
    showMethods(this, matches);
    this.timeline.show(state, state.magnified);
    this.calls.show(state);
    this.flame.show({
      root: this.root,
      zoomed,
      side,
      matches,
      unit: recording.measures[state.measure].unit,
    });
  }

  showSelection() {
    const { recording, state, sums } = this;
    const weight = (/** @type {number} */ thread) =>
      Math.max(...sums.map(({ threads }) => threads[thread]));
    const active = [...recording.threads.keys()]
      .filter((thread) => weight(thread) > 0 || state.threads.includes(thread))
      .sort((a, b) => weight(b) - weight(a));
    /** @type {[number, string][]} */
    const options = [...new Set([...active.slice(0, MOST_ROWS), ...state.threads])].map(
      (thread) => [thread, threadLabel(recording.threads[thread])],
    );
    const several = state.threads.length > 1;
    if (several) options.unshift([-2, plural(state.threads.length, "thread")]);
    options.unshift([
      -1,
      state.threadSearch ? `Names with “${state.threadSearch}”` : "All threads",
    ]);
    fillSelect("thread", options, several ? -2 : [...state.threads, -1][0]);
    showThreads(this, active);
    showFacts(this, state.threads.length || active.length);
  }

  /** @param {number} side @returns {boolean[] | null} Which methods match. */
  search(side) {
    const note = byId("matched");
    note.textContent = "";
    if (!this.state.search.trim()) return null;
    try {
      const matches = this.recording.methods.map(makeMatcher(this.state.search));
      matches[0] = false;
      const matched = sumMatched(this.recording, this.sums[side], matches);
      const { unit } = this.recording.measures[this.state.measure];
      const share = formatPercent(matched, this.sums[side].total[0]);
      note.textContent =
        matched === 0 ? "No match" : `${share} matched (${formatValue(matched, unit)})`;
      return matches;
    } catch (error) {
      if (!(error instanceof SyntaxError)) throw error;
      note.textContent = "Not a regular expression";
      return null;
    }
  }

  /** @param {boolean} hasFrames */
  showControls(hasFrames) {
    const { state } = this;
    const pressed = {
      "top-down": !state.inverted,
      inverted: state.inverted,
      "new-widths": !state.baseWidths,
      "base-widths": state.baseWidths,
    };
    for (const [id, isOn] of Object.entries(pressed))
      byId(id).setAttribute("aria-pressed", String(isOn));
    if (field("search").value !== state.search) field("search").value = state.search;
    byId("unzoom").hidden = state.zoom.length === 0;
    byId("magnify").hidden = !state.window || state.window === state.magnified;
    byId("all-time").hidden = !state.window;
    byId("window").textContent = state.window
      ? this.timeline.describeWindow(state.window)
      : "Drag to select a window";
    byId("empty").hidden = hasFrames;
    byId("empty").textContent =
      this.recording.series.length > 0
        ? "Nothing in this selection."
        : "This recording has no samples, and no other events of a thread.";
  }
}

async function main() {
  const recording = await loadRecording();
  showOverview(recording);
  fillSelect(
    "event",
    recording.measures.map(({ label }, measure) => [measure, label]),
    0,
  );
  /** @type {[number, string][]} */
  const processes = recording.processes.map(({ name, pid }, index) => [
    index,
    pid ? `${name} (${pid})` : name,
  ]);
  fillSelect("process", [[-1, "All processes"], ...processes], -1);
  for (const control of document.querySelectorAll("[data-comparing]")) {
    control.toggleAttribute("hidden", recording.sides.length !== 2);
  }
  byId("main").hidden = false;
  const report = new Report(recording);
  report.change({});
  showTabs(report);
}

main()
  .catch((error) => {
    byId("failure").hidden = false;
    byId("failure").textContent =
      `This report cannot be shown (${error}). ` +
      "Check that the file is whole, and open it in a browser from 2023 or later.";
  })
  .then(() => (document.body.dataset.ready = "true"));
