// What `tailfin explain` has found. Each finding leads to the view that shows it.
/* exported showFindings, viewOf */
"use strict";

/** @param {Recording} recording @param {number} index @returns {Partial<State>} */
function viewOf({ story, measures, methods, processes, sides }, index) {
  const { from, to, pid, method, measure: name } = story.findings[index];
  const { ticks } = sides[0];
  const measure = measures.findIndex((one) => one.name === name);
  const siteTab = SITE_TABS.find(([, of]) => of === name);
  // Live objects are listed at the end, and a single moment has no samples.
  const hasWindow = name !== "live" && to - from > ticks / 1000 && to - from < 0.9 * ticks;
  const ofPid = [...processes.keys()].filter((process) => processes[process].pid === pid);
  return {
    ...firstState(false),
    finding: index,
    measure: Math.max(measure, 0),
    process: processes.length > 1 && ofPid.length === 1 ? ofPid[0] : -1,
    window: hasWindow ? [Math.max(from, 0), Math.min(to, ticks)] : null,
    search: measure >= 0 && method && methods.includes(method) ? `"${method}"` : "",
    tab: name === "gc" ? "GC" : siteTab ? siteTab[0] : "",
  };
}

/** @param {Report} report */
function showFindings(report) {
  const { recording, comparing } = report;
  const { findings } = recording.story;
  byId("finding-card").hidden = comparing;
  const problems = findings.filter(({ problem }) => problem).length;
  byId("headline").textContent = problems ? plural(problems, "problem") : "No problem was found";
  byId("headline").className = problems ? "worse" : "good";
  findings.forEach(({ kind, problem, parts }, index) => {
    const button = element(
      "button",
      problem ? "finding problem" : "finding",
      element("span", "kind", kind),
      element("span", "", ...parts.map((part, at) => (at % 2 ? element("code", "", part) : part))),
    );
    button.dataset.finding = String(index);
    button.onclick = () => report.change(viewOf(recording, index));
    byId(problem ? "problems" : "note-list").append(element("li", "", button));
  });
  byId("notes").hidden = problems === findings.length;
  byId("notes").toggleAttribute("open", problems === 0);
  byId("notes-summary").textContent = plural(findings.length - problems, "note");
}
