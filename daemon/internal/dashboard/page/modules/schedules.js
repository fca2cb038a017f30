// The schedules and how they last went.
import { element } from "./dom.js";
import { capital, dayAndTime, duration, unixTime } from "./format.js";
import { badge, button, facts, list, prose, quiet, row, toneOf } from "./widgets.js";

const outcomeOf = (run) => (run.outcome === "ok" && run.error ? "undelivered" : run.outcome);

export const runButton = ({ name, state, running }) =>
  button("Run now", name, { post: "schedules/run", name, done: `${name} has started.`, available: !running && state !== "invalid" });

const pauseButton = ({ name, state }) => (state === "paused"
  ? button("Resume", name, { post: "schedules/resume", name, done: `${name} is resumed.` })
  : button("Pause", name, { post: "schedules/pause", name, done: `${name} is paused.`, available: state === "enabled" }));

function mark(run) {
  const title = `${dayAndTime(run.started_at)}: ${outcomeOf(run)}${run.error ? `, ${run.error}` : ""}`;
  return element("span", { class: `mark ${toneOf(outcomeOf(run))}`, title, role: "img", "aria-label": title });
}

function scheduleRow(schedule, now) {
  const { name, state, running, due, runs, notes = [], ran_elsewhere: elsewhere } = schedule;
  const last = elsewhere ? { started_at: elsewhere, outcome: "ok" } : runs[0];
  const error = state === "invalid" ? schedule.error : last?.error ?? schedule.error;
  return row(name, [
    name, running && badge("running now"), schedule.deferred && badge("due, and waiting"), state !== "enabled" && badge(state), last && badge(outcomeOf(last)),
    element("span", { class: "marks" }, runs.toReversed().map(mark)),
  ], [
    facts(last ? `last ${duration(now - unixTime(last.started_at))} ago` : "no run on record", due && !schedule.deferred && `next ${dayAndTime(due)}, in ${duration(unixTime(due) - now)}`),
    error && element("p", { class: "bad" }, prose(error)),
    notes.filter((note) => !error || !note.endsWith(error)).map((note) => quiet(prose(capital(note)))),
  ], [runButton(schedule), pauseButton(schedule)]);
}

// The daemon sends this many at a time, the failing ones first.
const perPage = 200;

export const first = ({ schedule_count: total }) => Array.from({ length: Math.ceil(total / perPage) }, (_, page) => page * perPage)
  .map((skip) => element("option", { value: skip, "data-key": skip }, `${skip + 1} to ${Math.min(skip + perPage, total)} of ${total}`));

// The rows are in the order of their names, so that a run or a pause moves none.
export const schedules = ({ schedule_results: results, schedule_count: total, now }) => [
  list(results.toSorted((a, b) => a.name.localeCompare(b.name)).map((schedule) => scheduleRow(schedule, now))),
  !total && quiet(prose("There is no schedule. Add one with `gaiad schedule add`.")),
];
