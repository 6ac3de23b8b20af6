// Holds what the reader has chosen, and redraws what a choice affects.
"use strict";

const FILTERS = ["measure", "process", "threads", "threadSearch", "idle", "group"];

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
    this.state = firstState(this.comparing);
    /** @type {State | null} */
    this.shown = null;
    this.typingIn = "";
    /** @type {Sums[]} */
    this.sums = [];
    /** @type {{self: Float64Array, total: Float64Array}[]} */
    this.byMethod = [];
    /** @type {Frame | null} */
    this.root = null;
    this.flame = new FlameGraph(recording, (frame) =>
      this.change(this.state.inverted ? { upZoom: pathTo(frame) } : { zoom: pathTo(frame) }),
    );
    this.timeline = new Timeline(recording, (window) =>
      this.change({ window: window || this.state.magnified }),
    );
    this.tracks = new Tracks(recording, this.timeline, (thread) =>
      this.change({ threads: this.state.threads.join() === String(thread) ? [] : [thread] }),
    );
    this.heat = new HeatMap(recording, this.timeline, (window) => this.change({ window }));
    this.calls = new CallChart(recording, this.timeline, ({ start, duration, thread }) => {
      const from = Math.floor(start / recording.tick);
      const to = Math.max(Math.ceil((start + duration) / recording.tick), from + 1);
      this.change({ window: [from, Math.min(to, recording.sides[0].ticks)], threads: [thread] });
    });
    this.tabs = new Tabs(this);
    this.listen();
  }

  listen() {
    /** @param {string} id @param {string} type @param {(value: string) => Partial<State>} choice */
    const on = (id, type, choice) =>
      byId(id).addEventListener(type, () =>
        this.change(choice(field(id).value), type === "input" ? id : ""),
      );
    on("event", "change", (value) => ({ measure: Number(value), group: -1, zoom: [], upZoom: [] }));
    on("process", "change", (value) => ({ process: Number(value), threads: [] }));
    on("thread", "change", (value) => ({ threads: Number(value) < 0 ? [] : [Number(value)] }));
    on("thread-search", "input", (threadSearch) => ({ threadSearch, threads: [] }));
    on("search", "input", (search) => ({ search }));
    on("shares", "change", () => ({ shares: field("shares").checked }));
    on("top-down", "click", () => ({ inverted: false, upZoom: [] }));
    on("inverted", "click", () => ({ inverted: true }));
    on("idle", "change", () => ({ idle: field("idle").checked }));
    on("heat-switch", "click", () => ({ heat: !this.state.heat }));
    on("ungroup", "click", () => ({ group: -1 }));
    on("new-widths", "click", () => ({ baseWidths: false }));
    on("base-widths", "click", () => ({ baseWidths: true }));
    on("unzoom", "click", () => ({ zoom: [], upZoom: [] }));
    on("magnify", "click", () => ({ magnified: this.state.window }));
    on("all-time", "click", () => ({ window: null, magnified: null }));
    addEventListener("keydown", (event) => this.press(event));
    addEventListener("popstate", () => this.readAddress());
    addEventListener("resize", () => this.draw(true));
    matchMedia("(prefers-color-scheme: dark)").addEventListener("change", () => this.draw(true));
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
    else if (event.key === "i") this.change({ inverted: !this.state.inverted, upZoom: [] });
    else if (event.key === "Escape") this.change({ zoom: [], upZoom: [], search: "", group: -1 });
    else return;
    event.preventDefault();
  }

  /** Without a view in the address, the page opens on the first problem. */
  readAddress() {
    const [first] = this.recording.story.findings;
    const opensOnProblem = location.hash.length < 2 && !this.comparing && first && first.problem;
    this.state = {
      ...stateOfAddress(this.recording),
      ...(opensOnProblem ? viewOf(this.recording, 0) : {}),
    };
    this.typingIn = "";
    this.draw(false);
  }

  /** @param {Partial<State>} choices
   * @param {string} typingIn A field, all of whose keystrokes are one step. */
  change(choices, typingIn = "") {
    const before = addressOf(this.state, this.comparing);
    this.state = { ...this.state, finding: -1, ...choices };
    const address = addressOf(this.state, this.comparing);
    if (typingIn && typingIn === this.typingIn) history.replaceState(null, "", address);
    else if (address !== before) history.pushState(null, "", address);
    this.typingIn = typingIn;
    this.draw(false);
  }

  /** @param {boolean} hasNewLooks Such as another width. */
  draw(hasNewLooks) {
    const { recording, state, shown } = this;
    const [now, before] = [state, shown || {}].map((one) => new Map(Object.entries(one)));
    const changed = (/** @type {string[]} */ ...keys) =>
      keys.some((key) => JSON.stringify(now.get(key)) !== JSON.stringify(before.get(key)));
    this.shown = state;
    hideTip();
    const hasNewSums = changed(...FILTERS, "window", "shares");
    if (hasNewSums) {
      this.sums = select(recording, state);
      this.byMethod = this.sums.map((sums) => sumByMethod(recording, sums));
      this.showSelection();
      showProcesses(this);
    }
    if (hasNewSums || changed("tab")) this.tabs.show();
    const lastZoomed = state.zoom[state.zoom.length - 1] || 0;
    if (!this.root || hasNewSums || changed("inverted", "zoom")) {
      this.root = state.inverted
        ? invertedRoot(recording.nodes, this.sums, lastZoomed)
        : topDownRoot(recording.nodes, this.sums);
    }
    const side = this.comparing && !state.baseWidths ? 1 : 0;
    const zoomed = followPath(this.root, state.inverted ? state.upZoom : state.zoom, side);
    const fits = this.search(side);
    this.showControls(zoomed.total[side] > 0);
    showMethods(this, fits);
    const named = recording.methods.indexOf(state.search.replace(/^"([^]+)"$/, "$1"));
    showMethod(this, named > 0 ? named : lastZoomed);
    if (hasNewLooks || changed(...FILTERS, "magnified")) {
      this.timeline.measure(state, state.magnified);
      this.tracks.measure(state);
    }
    this.timeline.window = state.window;
    this.timeline.paint();
    this.heat.show(state);
    this.calls.show(state);
    const { unit } = recording.measures[state.measure];
    this.flame.show(
      { root: this.root, zoomed, side, fits, unit, scaled: this.sums[0].scale !== 1 },
      changed("measure", "group", "inverted", "zoom", "upZoom", "search"),
    );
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

  /** @param {number} side @returns {Uint8Array | null} How each method fits. */
  search(side) {
    const note = byId("matched");
    note.textContent = "";
    if (!this.state.search.trim()) return null;
    try {
      const fits = fitMethods(this.recording, this.state.search);
      fits[0] = 0;
      const matched = sumMatched(this.recording, this.sums[side], fits);
      const { unit } = this.recording.measures[this.state.measure];
      const share = formatPercent(matched, this.sums[side].total[0]);
      const none = fits.includes(INCLUDED) ? "No sample in this selection" : "No match";
      const size = (this.sums[side].scale !== 1 ? "≈" : "") + formatValue(matched, unit);
      note.textContent = matched === 0 ? none : `${share} matched (${size})`;
      return fits;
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
      "heat-switch": state.heat,
    };
    for (const [id, isOn] of Object.entries(pressed))
      byId(id).setAttribute("aria-pressed", String(isOn));
    const values = {
      search: state.search,
      "thread-search": state.threadSearch,
      event: String(state.measure),
      process: String(state.process),
    };
    for (const [id, value] of Object.entries(values)) {
      if (field(id).value !== value) field(id).value = value;
    }
    for (const button of document.querySelectorAll("[data-finding]")) {
      const isShown = button.getAttribute("data-finding") === String(state.finding);
      button.setAttribute("aria-pressed", String(isShown));
    }
    field("shares").checked = state.shares;
    field("idle").checked = state.idle;
    const { measures, groups } = this.recording;
    byId("idle-choice").hidden = !measures.some(({ name }) => name === "wall");
    byId("ungroup").hidden = state.group < 0;
    byId("ungroup").textContent = `Only ${shorten(groups[Math.max(state.group, 0)].label, 40)} ✕`;
    const { scale } = this.sums[0];
    byId("scaled").textContent = scale !== 1 ? `≈ base × ${scale.toPrecision(3)}` : "";
    byId("unzoom").hidden = state.zoom.length + state.upZoom.length === 0;
    byId("magnify").hidden = !state.window || String(state.window) === String(state.magnified);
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
  showFindings(report);
  report.readAddress();
}

main()
  .catch((error) => {
    byId("failure").hidden = false;
    byId("failure").textContent =
      `This report cannot be shown (${error}). ` +
      "Check that the file is whole, and open it in a browser from 2023 or later.";
  })
  .then(() => (document.body.dataset.ready = "true"));
