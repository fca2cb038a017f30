// The agents, the runs in flight and the connected apps.
import { element } from "./dom.js";
import { bare, duration, size } from "./format.js";
import { badge, button, facts, list, quiet, row } from "./widgets.js";

const maxRows = 50;

export function startButton({ agent_id: id, condition }) {
  const label = ["stopped", "failed"].includes(condition) ? "Start" : "Restart";
  return button(label, id, { post: `agents/${encodeURIComponent(id)}/restart`, done: `${id} is running.` });
}

export const stopButton = ({ agent_id: id, condition }) =>
  button("Stop", id, { post: `agents/${encodeURIComponent(id)}/stop`, done: `${id} is stopped.`, available: condition !== "stopped" });

export const agents = (state) => list(state.agents.map((agent) => row(agent.agent_id, [agent.agent_id, badge(agent.condition)],
  facts(agent.pid ? `up ${duration(agent.uptime_s)}` : "not running", agent.memory_bytes > 0 && size(agent.memory_bytes), agent.restarts > 0 && `restarts: ${agent.restarts}`),
  [startButton(agent), stopButton(agent)])));

function progressOf(run) {
  if (run.waiting) return "waiting for the model";
  if (run.reading && run.reading.done < run.reading.total) return `reading its prompt, ${run.reading.done} of ${run.reading.total} tokens`;
  return run.silent_s === null ? "no answer yet" : `last heard ${duration(run.silent_s)} ago`;
}

export const runs = (state) => [
  list(state.runs.slice(0, maxRows).map((run) => row(run.id, [run.key ?? run.agent, run.client && ` for ${run.client}`],
    facts(`run ${run.id}`, run.model && bare(run.model), duration(run.running_s), progressOf(run)),
    [button("Cancel", `run ${run.id}`, { post: `runs/${encodeURIComponent(run.id)}/cancel`, done: "The run is cancelled." })])), state.runs.length),
  !state.runs.length && quiet("No run is in flight."),
];

export const apps = (state) => [
  list(state.apps.slice(0, maxRows).map((app, i) => row(i, app.name, facts(app.agent ? "agent, holds nothing" : app.kind, `pid ${app.pids.join(", ")}`))), state.apps.length),
  !state.apps.length && quiet("No app holds Lemonade."),
  state.openai.listening && quiet("OpenAI port ", element("code", {}, state.openai.base_url), `, open requests: ${state.openai.open_requests}`),
];
