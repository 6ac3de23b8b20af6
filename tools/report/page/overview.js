// The top of the page: what was recorded, what was lost, and how the rules came out.
/* exported showOverview, showFacts */
"use strict";

/** @param {Loss[]} losses */
function describeLosses(losses) {
  const events = losses.reduce((sum, loss) => sum + loss.events, 0);
  const gaps = losses.reduce((sum, loss) => sum + loss.gaps, 0);
  return [
    events > 0 ? plural(events, "event") : "",
    gaps > 0 ? `${plural(gaps, "gap")} of unknown size` : "",
  ]
    .filter(Boolean)
    .join(" and ");
}

/** @param {Side[]} sides */
function showLosses(sides) {
  const losses = sides.flatMap((side) => side.losses);
  if (losses.length === 0) return;
  byId("loss").hidden = false;
  byId("loss-summary").textContent =
    `Data was lost: ${describeLosses(losses)}. Figures may be too low where the timeline is red.`;
  for (const side of sides) {
    for (const cause of new Set(side.losses.map((loss) => loss.cause))) {
      const amount = describeLosses(side.losses.filter((loss) => loss.cause === cause));
      const where = sides.length === 2 ? `${side.name}: ` : "";
      byId("loss-causes").append(element("li", "", `${where}${shorten(cause, 400)}: ${amount}`));
    }
  }
}

/** @param {Recording} recording */
function showCoverage({ sides, measures }) {
  const hasCpu = measures.some(({ label }) => label.startsWith("CPU"));
  byId("coverage").hidden = !hasCpu;
  /** @param {Side} side */
  const where = (side) => (sides.length === 2 ? `${side.name}: ` : "");
  const sentences = sides.map((side) => {
    const { coverage } = side;
    const usual = coverage
      ? `Coverage: ${coverage.all} of CPU time has a stack.`
      : "Coverage is unknown, since the recording lacks the kernel's count of CPU time.";
    return where(side) + ((coverage && coverage.warning) || usual);
  });
  byId("coverage-summary").textContent = sentences.join(" ");
  for (const side of sides) {
    if (!side.coverage) continue;
    if (side.coverage.warning) byId("coverage").classList.add("notice");
    byId("coverage-processes").append(
      ...side.coverage.processes.map((line) => element("li", "", where(side) + shorten(line, 200))),
    );
  }
}

/** @param {Verdict[]} verdicts */
function showVerdicts(verdicts) {
  const looks = {
    passed: ["good", "✓ Passed"],
    failed: ["worse", "✗ Failed"],
    undecided: ["muted", "? Too little data"],
  };
  byId("verdicts").hidden = verdicts.length === 0;
  byId("verdicts").append(
    ...verdicts.map(({ rule, outcome, detail }) =>
      element(
        "li",
        "",
        element("span", looks[outcome][0], looks[outcome][1]),
        element("b", "", rule),
        element("span", "", detail),
      ),
    ),
  );
}

/** @param {Recording} recording */
function showOverview(recording) {
  const { sides, processes } = recording;
  const names = [...new Set(processes.map(({ name }) => shorten(name, 60)))];
  const programs =
    names.slice(0, 3).join(", ") + (names.length > 3 ? ` and ${names.length - 3} more` : "");
  const title =
    sides.length === 2 ? `${sides[0].name} → ${sides[1].name}` : programs || "Recording";
  byId("title").textContent = title;
  document.title = `${title} · Tailfin`;
  const starts = sides
    .filter(({ start }) => start !== 0)
    .map(({ start }) => `${new Date(start).toISOString().slice(0, 19).replace("T", " ")} UTC`);
  const pid = processes.length === 1 && processes[0].pid ? `pid ${processes[0].pid}` : "";
  byId("subtitle").textContent = [sides.length === 2 ? programs : pid, starts.join(" → ")]
    .filter(Boolean)
    .join(" · ");
  byId("legend").append(
    ...legendEntries(recording).map(([color, meaning]) =>
      element("li", "", swatch(color), meaning),
    ),
    element("li", "gap"),
    element("li", "", "Click a frame to zoom, or use the arrow keys and Enter"),
  );
  showLosses(sides);
  showCoverage(recording);
  showVerdicts(recording.verdicts);
}

/** The figures of the present selection.
 * @param {Report} report @param {number} threadCount */
function showFacts({ recording, state, sums }, threadCount) {
  const { label, unit, sampled } = recording.measures[state.measure];
  const totals = sums.map(({ total }) => total[0]);
  const [from, to] = state.window || [0, Infinity];
  const lost = recording.sides.flatMap((side) => side.losses);
  /** @param {string} name @param {string[]} values @param {string} look */
  const fact = (name, values, look = "") =>
    element("div", "", element("dt", "", name), element("dd", look, values.join(" → ")));
  const facts = [
    fact(
      sampled ? "Samples" : "Events",
      sums.map(({ count }) => formatValue(count, "count")),
    ),
    fact(
      state.window ? "Window" : "Duration",
      recording.sides.map(({ ticks }) =>
        formatValue((Math.min(to, ticks) - from) * recording.tick, "ns"),
      ),
    ),
    fact("Threads", [formatValue(threadCount, "count")]),
    lost.length > 0
      ? fact("Lost", [describeLosses(lost)], "worse")
      : fact("Lost", ["Nothing"], "good"),
  ];
  if (unit !== "count") {
    facts.unshift(
      fact(
        sampled ? shorten(label, 40) : "Time in events",
        totals.map((total, side) => (sums[side].scale !== 1 ? "≈" : "") + formatValue(total, unit)),
      ),
    );
  }
  byId("facts").replaceChildren(...facts);
}
