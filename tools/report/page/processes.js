// The processes of a recording as a tree, with their share of the chosen measure.
/* exported showProcesses */
"use strict";

/** By process: the one above it, or -1. A program that another has become by exec hangs below that.
 * @param {Recording} recording */
function findParents({ processes, story }) {
  const parents = processes.map(() => -1);
  /** @type {Map<number, number>} */
  const firstOfPid = new Map();
  /** @type {Map<number, number>} */
  const lastOfPid = new Map();
  /** @type {Map<number, number>} */
  const parentOfPid = new Map();
  for (const { process, parent } of story.lives) {
    const { pid } = processes[process];
    if (parent !== 0) parentOfPid.set(pid, parent);
    if (!firstOfPid.has(pid)) firstOfPid.set(pid, process);
    else if (firstOfPid.get(pid) !== process) parents[process] = Number(firstOfPid.get(pid));
    lastOfPid.set(pid, process);
  }
  for (const [pid, process] of firstOfPid) {
    const parent = lastOfPid.get(Number(parentOfPid.get(pid)));
    // A pid may have been used twice, which must not make a circle.
    let above = parent === undefined ? -1 : parent;
    while (above >= 0 && above !== process) above = parents[above];
    if (parent !== undefined && above < 0) parents[process] = parent;
  }
  return parents;
}

/** @param {Report} report */
function showProcesses(report) {
  const { recording, state } = report;
  const { processes, threads, rows, measures } = recording;
  byId("process-card").hidden = processes.length < 2 || report.comparing;
  if (byId("process-card").hidden) return;
  const [own, total] = [0, 1].map(() => new Float64Array(processes.length));
  forEachRow(recording, { ...state, process: -1 }, 0, (row, part, thread) => {
    own[threads[thread].process] += rows.weight[row] * part;
  });
  const parents = findParents(recording);
  const depths = processes.map(() => -1);
  /** @type {number[][]} The roots come last. */
  const children = [...processes.map(() => []), []];
  parents.forEach((parent, process) => {
    children[parent < 0 ? processes.length : parent].push(process);
    for (let above = process; above >= 0; above = parents[above]) {
      total[above] += own[process];
      depths[process]++;
    }
  });
  // A build has thousands, so the table takes the heaviest, which include those above them.
  const byWeight = (/** @type {number} */ a, /** @type {number} */ b) =>
    total[b] - total[a] || depths[a] - depths[b];
  const shown = new Set([...processes.keys()].sort(byWeight).slice(0, MOST_ROWS));
  /** @param {number} process @returns {number[]} */
  const below = (process) =>
    children[process]
      .filter((child) => shown.has(child))
      .sort(byWeight)
      .flatMap((child) => [child, ...below(child)]);
  const cell = (/** @type {number} */ process) => {
    const { name, pid } = processes[process];
    const made = element("td", "", `${depths[process] ? "└ " : ""}${shorten(name, 200)} (${pid})`);
    made.style.paddingLeft = `${8 + 16 * Math.min(Math.max(depths[process] - 1, 0), 20)}px`;
    return made;
  };
  const { unit } = measures[state.measure];
  const whole = own.reduce((sum, weight) => sum + weight, 0);
  const columns = [
    { title: "Process", cell },
    weightColumn("Self", own, unit),
    weightColumn("Total", total, unit),
    shareColumn(total, whole),
  ];
  byId("processes-note").textContent =
    shown.size < processes.length ? `the heaviest ${shown.size} of ${processes.length}` : "";
  fillTable("processes", columns, below(processes.length), {
    sortBy: "",
    isPicked: (process) => state.process === process,
    onPick: (process) =>
      report.change({ process: state.process === process ? -1 : process, threads: [] }),
  });
}
