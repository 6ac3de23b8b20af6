// The tables of allocation, leaks, locks, GC and profiles. A row leads to its stacks in the graph.
/* exported showTabs */
"use strict";

/**
 * @typedef {object} Tab
 * @property {string} title
 * @property {string} measure How the label of the measure with its events begins.
 * @property {number} count Of all rows, of which it has the first.
 * @property {string[]} columns The last two hold names, the others figures.
 * @property {string[][]} rows
 */

/** @param {Report} report @param {Tab} tab @param {string[]} row */
function followRow(report, tab, row) {
  const measure = report.recording.measures.findIndex(({ label }) => label.startsWith(tab.measure));
  if (measure < 0) return;
  const site = row[tab.columns.findIndex((name) => ["site", "method", "callee"].includes(name))];
  field("event").value = String(measure);
  report.change({ measure, zoom: [], search: site ? `"${site}"` : "" });
  byId("timeline").scrollIntoView({ block: "nearest" });
}

/** @param {Report} report @param {Tab} tab */
function showTab(report, tab) {
  for (const button of byId("tabs").children)
    button.setAttribute("aria-pressed", String(button.textContent === tab.title));
  byId("tab-note").textContent =
    (tab.count > tab.rows.length ? `first ${tab.rows.length} of ${tab.count} rows, ` : "") +
    (report.comparing ? "of the whole new recording" : "of the whole recording");
  const places = [...tab.columns.keys()];
  const columns = [...places.splice(-2).reverse(), ...places].map((place) => ({
    title: tab.columns[place]
      .replace(/[A-Z]/g, (capital) => ` ${capital.toLowerCase()}`)
      .replace(/^(?!p\d)./, (first) => first.toUpperCase()),
    cell: (/** @type {number} */ row) => {
      const cell = element("td", "", shorten(tab.rows[row][place], 400));
      cell.title = cell.textContent || "";
      return cell;
    },
  }));
  fillTable("tab", columns, [...tab.rows.keys()], {
    sortBy: "",
    isPicked: () => false,
    onPick: (row) => followRow(report, tab, tab.rows[row]),
  });
}

/** @param {Report} report */
function showTabs(report) {
  /** @type {Tab[]} */
  const tabs = JSON.parse(byId("tab-data").textContent || "");
  if (tabs.length === 0) return;
  for (const tab of tabs) {
    const button = element("button", "", tab.title);
    button.onclick = () => showTab(report, tab);
    byId("tabs").append(button);
  }
  byId("tab-card").hidden = false;
  showTab(report, tabs[0]);
}
