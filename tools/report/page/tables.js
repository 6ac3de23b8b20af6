// The tables of methods and of threads.
/* exported showMethods, showThreads, threadLabel, methodCell, weightColumn, shareColumn */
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
 * @param {boolean} scaled Whether the base is, so that the change was not measured.
 * @returns {Column} */
function changeColumn(title, base, now, unit, scaled) {
  const cell = (/** @type {number} */ id) => {
    const change = now[id] - base[id];
    const made = element(
      "td",
      ["better", "muted", "worse"][Math.sign(change) + 1],
      (scaled ? "≈" : "") + formatChange(change, unit),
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
 * @param {(id: number) => boolean} [behaviour.isPicked]
 * @param {(id: number, adding: boolean) => void} [behaviour.onPick]
 */
function fillTable(tableId, columns, ids, { sortBy, onSort, isPicked, onPick }) {
  const table = /** @type {HTMLTableElement} */ (byId(tableId));
  const focused = /** @type {HTMLElement} */ (document.activeElement);
  const focusedId = table.contains(focused) ? focused.dataset.id : undefined;
  table.createTHead().replaceChildren(
    element(
      "tr",
      "",
      ...columns.map(({ title, order }) => {
        if (!order || !onSort) return element("th", "", title);
        if (title === sortBy) ids.sort((a, b) => order(b) - order(a));
        const button = element("button", "", title);
        button.dataset.id = title;
        const heading = element("th", "", button);
        heading.onclick = () => onSort(title);
        if (title === sortBy) heading.setAttribute("aria-sort", "descending");
        return heading;
      }),
    ),
  );
  table.tBodies[0].replaceChildren(
    ...ids.slice(0, MOST_ROWS).map((id) => {
      const row = element("tr", "", ...columns.map(({ cell }) => cell(id)));
      if (!onPick) return row;
      row.tabIndex = 0;
      row.dataset.id = String(id);
      row.setAttribute("aria-current", String(Boolean(isPicked && isPicked(id))));
      row.onclick = (event) => onPick(id, event.ctrlKey || event.metaKey || event.shiftKey);
      row.addEventListener("keydown", (event) => {
        if (event.key === "Enter") onPick(id, event.shiftKey);
      });
      return row;
    }),
  );
  const order = ids.slice(0, MOST_ROWS).join();
  if (table.dataset.order !== order && table.parentElement) table.parentElement.scrollTop = 0;
  table.dataset.order = order;
  for (const part of table.querySelectorAll("[data-id]")) {
    if (part instanceof HTMLElement && part.dataset.id === focusedId)
      part.focus({ preventScroll: true });
  }
}

/** @param {Recording} recording @param {number} method @param {string} color */
function methodCell(recording, method, color = methodColor(recording, method)) {
  const name = shorten(recording.methods[method], 400);
  const [prefix, brief] = splitName(name, recording.kinds[method]);
  return nameCell(name, swatch(color), element("span", "muted", prefix), brief);
}

/** @param {Report} report @param {Uint8Array | null} fits */
function showMethods(report, fits) {
  const { recording, state, byMethod } = report;
  const { unit } = recording.measures[state.measure];
  const [base, now] = [byMethod[0], byMethod[byMethod.length - 1]];
  const whole = report.sums[0].total[0];
  const scaled = report.sums[0].scale !== 1;
  const cell = (/** @type {number} */ method) =>
    base === now
      ? methodCell(recording, method)
      : methodCell(recording, method, changeColor(base.total[method], now.total[method]));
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
          changeColumn("Δ self", base.self, now.self, unit, scaled),
          weightColumn("Total", now.total, unit),
          changeColumn("Δ total", base.total, now.total, unit, scaled),
        ];
  const searchFor = (/** @type {number} */ method) => `"${recording.methods[method]}"`;
  // A method picked from this table is highlighted in it, and hides no other.
  const narrowed = fits && !state.search.startsWith('"');
  const ids = [...recording.methods.keys()].filter(
    (method) =>
      (base.total[method] > 0 || now.total[method] > 0) && (!narrowed || fits[method] === INCLUDED),
  );
  byId("methods-note").textContent =
    (ids.length > MOST_ROWS ? `first ${MOST_ROWS} of ` : "") + plural(ids.length, "method");
  fillTable("methods", [{ title: "Method", cell }, ...figures], ids, {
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
      cell: (thread) => {
        const label = threadLabel(recording.threads[thread]);
        return nameCell(label, label);
      },
    },
    weightColumn("Total", now, unit),
    base === now
      ? shareColumn(
          now,
          now.reduce((sum, weight) => sum + weight, 0),
        )
      : changeColumn("Δ total", base, now, unit, sums[0].scale !== 1),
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
