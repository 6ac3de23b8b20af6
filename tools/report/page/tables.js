// The tables of methods and of threads.
/* exported showMethods, showThreads, threadLabel, MOST_ROWS */
"use strict";

const MOST_ROWS = 100;

/**
 * @typedef {object} Column
 * @property {string} title
 * @property {(id: number) => HTMLElement} cell
 * @property {(id: number) => number} [order] Makes the column one to sort by.
 */

/** @param {string} title @param {Float64Array} weights @param {Unit} unit @returns {Column} */
function weightColumn(title, weights, unit) {
  return {
    title,
    cell: (id) => element("td", "", formatValue(weights[id], unit)),
    order: (id) => weights[id],
  };
}

/** @param {Float64Array} weights @param {number} whole @returns {Column} */
function shareColumn(weights, whole) {
  const cell = (/** @type {number} */ id) => {
    const made = element("td", "meter muted", formatPercent(weights[id], whole));
    made.style.setProperty("--part", String(weights[id] / whole));
    return made;
  };
  return { title: "Share", cell };
}

/** @param {string} title @param {Float64Array} base @param {Float64Array} now @param {Unit} unit
 * @returns {Column} */
function changeColumn(title, base, now, unit) {
  const cell = (/** @type {number} */ id) => {
    const change = now[id] - base[id];
    const made = element(
      "td",
      ["better", "muted", "worse"][Math.sign(change) + 1],
      formatChange(change, unit),
    );
    made.title = formatRatio(base[id], now[id]);
    return made;
  };
  return { title, cell, order: (id) => Math.abs(now[id] - base[id]) };
}

/**
 * @param {string} tableId @param {Column[]} columns @param {number[]} ids
 * @param {object} behaviour
 * @param {string} behaviour.sortBy A column's title.
 * @param {(title: string) => void} [behaviour.onSort]
 * @param {(id: number) => boolean} behaviour.isPicked
 * @param {(id: number, adding: boolean) => void} behaviour.onPick
 */
function fillTable(tableId, columns, ids, { sortBy, onSort, isPicked, onPick }) {
  const table = /** @type {HTMLTableElement} */ (byId(tableId));
  table.createTHead().replaceChildren(
    element(
      "tr",
      "",
      ...columns.map(({ title, order }) => {
        if (!order || !onSort) return element("th", "", title);
        if (title === sortBy) ids.sort((a, b) => order(b) - order(a));
        const heading = element("th", "", element("button", "", title));
        heading.onclick = () => onSort(title);
        if (title === sortBy) heading.setAttribute("aria-sort", "descending");
        return heading;
      }),
    ),
  );
  table.tBodies[0].replaceChildren(
    ...ids.slice(0, MOST_ROWS).map((id) => {
      const row = element("tr", "", ...columns.map(({ cell }) => cell(id)));
      row.tabIndex = 0;
      row.setAttribute("aria-current", String(isPicked(id)));
      row.onclick = (event) => onPick(id, event.ctrlKey || event.metaKey || event.shiftKey);
      row.onkeydown = (event) => event.key === "Enter" && onPick(id, event.shiftKey);
      return row;
    }),
  );
}

/** @param {Report} report @param {boolean[] | null} matches */
function showMethods(report, matches) {
  const { recording, state, byMethod } = report;
  const { unit } = recording.measures[state.measure];
  const [base, now] = [byMethod[0], byMethod[byMethod.length - 1]];
  const whole = report.sums[0].total[0];
  const nameCell = (/** @type {number} */ method) => {
    const name = shorten(recording.methods[method], 400);
    const [prefix, brief] = splitName(name, recording.kinds[method]);
    const color =
      base === now
        ? methodColor(recording, method)
        : changeColor(base.total[method], now.total[method]);
    const cell = element("td", "", swatch(color), element("span", "muted", prefix), brief);
    cell.title = name;
    return cell;
  };
  const figures =
    base === now
      ? [
          weightColumn("Self", now.self, unit),
          shareColumn(now.self, whole),
          weightColumn("Total", now.total, unit),
          shareColumn(now.total, whole),
        ]
      : [
          weightColumn("Self", now.self, unit),
          changeColumn("Δ self", base.self, now.self, unit),
          weightColumn("Total", now.total, unit),
          changeColumn("Δ total", base.total, now.total, unit),
        ];
  const searchFor = (/** @type {number} */ method) => `"${recording.methods[method]}"`;
  // A method picked from this table is highlighted in it, and hides no other.
  const narrowed = matches && !state.search.startsWith('"');
  const ids = [...recording.methods.keys()].filter(
    (method) => (base.total[method] > 0 || now.total[method] > 0) && (!narrowed || matches[method]),
  );
  byId("methods-note").textContent =
    (ids.length > MOST_ROWS ? `first ${MOST_ROWS} of ` : "") + plural(ids.length, "method");
  fillTable("methods", [{ title: "Method", cell: nameCell }, ...figures], ids, {
    sortBy: state.sortBy,
    onSort: (sortBy) => report.change({ sortBy }),
    isPicked: (method) => state.search === searchFor(method),
    onPick: (method) =>
      report.change({ search: state.search === searchFor(method) ? "" : searchFor(method) }),
  });
}

/** @param {Thread} thread */
function threadLabel({ name, id }) {
  return shorten(name, 200) + (id ? ` (${id})` : "");
}

/** @param {Report} report @param {number[]} ids Heaviest first. */
function showThreads(report, ids) {
  const { recording, state, sums } = report;
  const { unit } = recording.measures[state.measure];
  const [base, now] = [sums[0].threads, sums[sums.length - 1].threads];
  /** @type {Column[]} */
  const columns = [
    {
      title: "Thread",
      cell: (thread) => element("td", "", threadLabel(recording.threads[thread])),
    },
    weightColumn("Total", now, unit),
    base === now
      ? shareColumn(
          now,
          now.reduce((sum, weight) => sum + weight, 0),
        )
      : changeColumn("Δ total", base, now, unit),
  ];
  fillTable("threads", columns, ids, {
    sortBy: "",
    isPicked: (thread) => state.threads.includes(thread),
    onPick: (thread, adding) => {
      const others = state.threads.filter((picked) => picked !== thread);
      const wasPicked = others.length < state.threads.length;
      if (adding) report.change({ threads: wasPicked ? others : [...others, thread] });
      else report.change({ threads: wasPicked && others.length === 0 ? [] : [thread] });
    },
  });
}
