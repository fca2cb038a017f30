// Who has the model slot, who waits for it and why, and how fast each app is served.
import { element } from "./dom.js";
import { count, duration, who } from "./format.js";
import { badge, facts, headline, list, modelName, quiet, row } from "./widgets.js";

const maxRows = 12;

const userRow = (user, key, state, seconds, note) => row(key, [who(user), badge(state)], facts(
  modelName(user.model), user.priority, duration(seconds), user.pid > 0 && `pid ${user.pid}`, note,
  user.interruptions && `interruptions: ${user.interruptions}`));

export function slot({ slot: { active, holders = [], waiting } }) {
  if (!active && !waiting.length) return [headline("Free"), quiet("The next request goes straight to the model")];
  const rows = [
    ...holders.slice(0, maxRows).map((holder, i) => userRow(holder, `holder ${i}`, "holding", holder.held_for_s, holder.shared ? "shared" : "plain lease")),
    ...waiting.slice(0, maxRows).map((waiter, i) => userRow(waiter, `waiter ${i}`, "waiting", waiter.waited_s, waiter.reason)),
  ];
  const state = holders.length > 1 ? `${holders.length} share it` : active && `${who(active)} has it`;
  return [headline(state || "Free"), list(rows, holders.length + waiting.length)];
}

function usageRow(use, fastest) {
  const speed = use.tokens_per_s;
  return row(JSON.stringify([use.key, use.model]), [use.key, speed > 0 && element("span", { class: "figure" }, `${speed.toFixed(1)} tokens/s`)], [
    speed > 0 && element("progress", { max: fastest, value: speed, "aria-hidden": true }),
    facts(modelName(use.model), `requests: ${count(use.requests)}`, `${count(use.prompt_tokens)} tokens in, ${count(use.answer_tokens)} out`),
  ]);
}

export const cache = ({ cache: models = [] }) => list(models.map((model) => row(model.model, [modelName(model.model)],
  facts(`${count(model.reused_tokens)} prompt tokens reused, ${count(model.read_tokens)} read`, `saving: ${model.mode}`))), models.length);

export function usage({ usage = [] }) {
  const latest = usage.toSorted((a, b) => b.last_used_at - a.last_used_at).slice(0, maxRows);
  const fastest = Math.max(1, ...latest.map((use) => use.tokens_per_s));
  return list(usage.filter((use) => latest.includes(use)).map((use) => usageRow(use, fastest)), usage.length);
}
