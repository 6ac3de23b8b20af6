// The tables of waits, allocation, leaks, locks, exceptions, pauses and profiles. A row leads to
// its stacks in the graph.
/* exported Tabs */
"use strict";

/**
 * @typedef {object} CodeTable Of the counters of --profile.
 * @property {string} title
 * @property {number} count Of all rows, of which it has the first.
 * @property {string[]} columns The last two hold names, the others figures.
 * @property {string[][]} rows
 */

/** The title of each table of sites, its measure, and what tells its rows apart. */
const SITE_TABS = [
  ["Allocation", "alloc", "Class"],
  ["Leaks", "live", "Class"],
  ["Waits", "wall", "Waits for"],
  ["Exceptions", "exceptions", "Class"],
  ["Locks", "lock", "Class"],
];

/** @param {string} text */
function textCell(text) {
  return nameCell(shorten(text, 400), shorten(text, 400));
}

class Tabs {
  /** @param {Report} report */
  constructor(report) {
    this.report = report;
    const { measures, story } = report.recording;
    /** @type {Map<string, () => string>} Each fills the table, and gives the note. */
    this.tabs = new Map();
    for (const [title, name, label] of SITE_TABS) {
      const measure = measures.findIndex((one) => one.name === name);
      if (measure >= 0) this.tabs.set(title, () => this.showSites(measure, label));
    }
    if (story.lives.some(({ jvm, pauses }) => jvm || pauses.length > 0))
      this.tabs.set("GC", () => this.showPauses());
    /** @type {CodeTable[]} */
    const tables = JSON.parse(byId("tab-data").textContent || "");
    for (const table of tables) this.tabs.set(table.title, () => this.showCode(table));
    for (const tab of this.tabs.keys()) {
      const button = element("button", "", tab);
      button.onclick = () => report.change({ tab });
      byId("tabs").append(button);
    }
    byId("tab-card").hidden = this.tabs.size === 0;
  }

  show() {
    const { state, comparing } = this.report;
    const title = this.tabs.has(state.tab) ? state.tab : [...this.tabs.keys()][0];
    const fill = this.tabs.get(title);
    if (!fill) return;
    for (const button of byId("tabs").children)
      button.setAttribute("aria-pressed", String(button.textContent === title));
    const notes = [fill(), comparing ? "new recording" : ""];
    byId("tab-note").textContent = notes.filter(Boolean).join(", ");
  }

  /** @param {Partial<State>} choices */
  lead(choices) {
    this.report.change({ zoom: [], upZoom: [], ...choices });
    byId("flame-card").scrollIntoView({ block: "nearest" });
  }

  /** @param {number} measure @param {string} label */
  showSites(measure, label) {
    const { recording, state } = this.report;
    const { groups, rows, sides, measures, methods } = recording;
    const [weights, counts] = [0, 1].map(() => new Float64Array(groups.length));
    const filters = { ...state, measure, group: -1 };
    forEachRow(recording, filters, sides.length - 1, (row, part, _, picked) => {
      if (!picked) return;
      weights[rows.group[row]] += rows.weight[row] * part;
      counts[rows.group[row]] += rows.count[row];
    });
    const ids = [...groups.keys()].filter((id) => id !== 0 && counts[id] > 0);
    ids.sort((a, b) => weights[b] - weights[a]);
    const whole = weights.reduce((sum, weight) => sum + weight, 0);
    /** @type {Column[]} */
    const columns = [
      { title: "Site", cell: (id) => methodCell(recording, groups[id].site) },
      { title: label, cell: (id) => textCell(groups[id].label) },
      weightColumn("Total", weights, measures[measure].unit),
      shareColumn(weights, whole),
      weightColumn(measures[measure].sampled ? "Samples" : "Events", counts, "count"),
    ];
    const isPicked = (/** @type {number} */ id) => state.measure === measure && state.group === id;
    fillTable("tab", columns, ids, {
      sortBy: "",
      isPicked,
      onPick: (group) =>
        isPicked(group)
          ? this.report.change({ group: -1, search: "" })
          : this.lead({ measure, group, search: `"${methods[groups[group].site]}"` }),
    });
    if (ids.length === 0) return "Nothing in this selection";
    return ids.length > MOST_ROWS ? `first ${MOST_ROWS} of ${ids.length} rows` : "";
  }

  /** A pause holds every thread, so only the process and the window choose. */
  showPauses() {
    const { recording, state } = this.report;
    const { lives, pauseKinds } = recording.story;
    const [totals, counts, longest] = [0, 1, 2].map(() => new Float64Array(pauseKinds.length));
    const window = state.window || [0, Infinity];
    for (const life of livesOf(recording, state)) {
      for (const [from, to, total, count, most, kind] of life.pauses) {
        const part = overlap(from, to - from, window[0], window[1]);
        if (part === 0) continue;
        totals[kind] += total * part;
        counts[kind] += count;
        longest[kind] = Math.max(longest[kind], most);
      }
    }
    const ids = [...pauseKinds.keys()].filter((kind) => counts[kind] > 0);
    /** @type {Column[]} */
    const columns = [
      { title: "Cause", cell: (kind) => textCell(pauseKinds[kind].cause) },
      { title: "Collector", cell: (kind) => textCell(pauseKinds[kind].collector) },
      weightColumn("Total", totals, "ns"),
      weightColumn("Pauses", counts, "count"),
      weightColumn("Longest", longest, "ns"),
    ];
    ids.sort((a, b) => totals[b] - totals[a]);
    fillTable("tab", columns, ids, { sortBy: "" });
    if (lives.every(({ pauses }) => pauses.length === 0))
      return "The recording has no garbage collection";
    return ids.length === 0 ? "Nothing in this selection" : "";
  }

  /** @param {CodeTable} table */
  showCode({ columns, rows, count }) {
    const places = [...columns.keys()];
    const shown = [...places.splice(-2).reverse(), ...places].map((place, index) => ({
      title: columns[place]
        .replace(/[A-Z]/g, (capital) => ` ${capital.toLowerCase()}`)
        .replace(/^./, (first) => first.toUpperCase()),
      cell: (/** @type {number} */ row) =>
        index < 2 ? textCell(rows[row][place]) : element("td", "", rows[row][place]),
    }));
    const measure = this.report.recording.measures.findIndex(({ name }) => name === "cpu");
    const onPick = (/** @type {number} */ row) =>
      this.lead({ measure, group: -1, search: `"${rows[row][columns.length - 1]}"` });
    fillTable("tab", shown, [...rows.keys()], {
      sortBy: "",
      onPick: measure < 0 ? undefined : onPick,
    });
    const part = count > rows.length ? `first ${rows.length} of ${count} rows; ` : "";
    return `${part}counted over all time and threads`;
  }
}
