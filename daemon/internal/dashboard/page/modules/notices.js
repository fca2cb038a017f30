// What is wrong now, and what has happened.
import { startButton, stopButton } from "./agents.js";
import { element } from "./dom.js";
import { capital, clock } from "./format.js";
import { runButton } from "./schedules.js";
import { list, logButton, prose, row } from "./widgets.js";

// The page's own ways to deal with a problem. instead says that they replace the fix, which is for a terminal.
function remedies({ kind, subject }, state) {
  const agent = state.agents.find((candidate) => candidate.agent_id === subject);
  // Any client can take an agent's name, so this goes by the holder, which the daemon sets.
  const holder = state.agents.find(({ agent_id: id }) => id === subject && id === state.slot.active?.holder);
  const schedule = state.schedule_results.find((candidate) => candidate.name === subject);
  if (kind === "agent" && agent) return { buttons: [logButton(`agent:${subject}`, subject), startButton(agent)], instead: true };
  if (kind === "schedule" && schedule?.state === "enabled" && schedule.failed_runs > 0) return { buttons: [runButton(schedule)], instead: true };
  if (kind === "slot" && holder) return { buttons: [stopButton(holder)], instead: true };
  if (["model", "lemonade"].includes(kind) && !state.external) return { buttons: [logButton("lemonade", "Lemonade")] };
  return { buttons: [] };
}

export const problems = (state) => list(state.problems.map((problem) => {
  const { buttons, instead } = remedies(problem, state);
  return row(JSON.stringify([problem.kind, problem.subject ?? problem.cause]), element("strong", {}, prose(problem.cause)),
    problem.fix && !instead && element("p", {}, prose(capital(problem.fix))), buttons);
}));

export const events = (state, { routine }) => state.events.filter((event) => routine || event.level !== "routine").map((event) =>
  element("li", { title: event.kind, "data-key": event.id },
    element("time", { datetime: event.time }, clock(event.time)),
    element("span", { class: { warning: "bad", routine: "quiet" }[event.level] ?? "" }, event.message)));
