// The callers, callees and lines of the method that the reader has picked.
/* exported showMethod */
"use strict";

/** @param {Report} report @param {number} method @returns {Map<number, number>} Self, by line. */
function sumByLine({ recording, state }, method) {
  const { node, group, weight } = recording.rows;
  const lines = new Map();
  forEachRow(recording, state, recording.sides.length - 1, (row, part, _, picked) => {
    const { line } = recording.groups[group[row]];
    if (!picked || line === 0 || recording.nodes.method[node[row]] !== method) return;
    lines.set(line, (lines.get(line) || 0) + weight[row] * part);
  });
  return lines;
}

/** @param {Report} report @param {number} method 0 for none. */
function showMethod(report, method) {
  const { recording, state, sums, byMethod } = report;
  const last = sums.length - 1;
  const total = byMethod[last].total[method];
  byId("method-card").hidden = method === 0 || total === 0;
  if (byId("method-card").hidden) return;
  const { unit } = recording.measures[state.measure];
  byId("method-name").textContent = shorten(recording.methods[method], 400);
  byId("method-note").textContent =
    `Total ${formatValue(total, unit)}, self ${formatValue(byMethod[last].self[method], unit)}`;
  /** @param {string} table @param {Column} first @param {Float64Array} weights
   * @param {(id: number) => void} [onPick] */
  const fill = (table, first, weights, onPick) => {
    const ids = [...weights.keys()].filter((id) => weights[id] > 0);
    ids.sort((a, b) => weights[b] - weights[a]);
    const title = onPick ? "Total" : "Self";
    const columns = [first, weightColumn(title, weights, unit), shareColumn(weights, total)];
    fillTable(table, columns, ids, { sortBy: "", onPick });
  };
  const { callers, callees } = sumNeighbours(recording, sums[last], method);
  const cell = (/** @type {number} */ id) => methodCell(recording, id);
  const follow = (/** @type {number} */ id) =>
    report.change({ search: `"${recording.methods[id]}"` });
  fill("callers", { title: "Called by", cell }, callers, follow);
  fill("callees", { title: "Calls", cell }, callees, follow);
  const lines = [...sumByLine(report, method)];
  fill(
    "lines",
    { title: "Line", cell: (id) => element("td", "", String(lines[id][0])) },
    Float64Array.from(lines, ([, weight]) => weight),
  );
  byId("lines").hidden = lines.length === 0;
}
