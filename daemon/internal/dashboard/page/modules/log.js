// The Log pane.
import { call } from "./api.js";
import { byID, element, patch } from "./dom.js";

// An agent that leaves the list stays a choice for as long as it is chosen.
export function source(state) {
  const agents = new Set(state.agents.map((agent) => `agent:${agent.agent_id}`));
  if (byID("source").value.startsWith("agent:")) agents.add(byID("source").value);
  return [["daemon", "gaiad"], ["lemonade", "Lemonade"], ...[...agents].sort().map((value) => [value, value.slice("agent:".length)])]
    .map(([value, name]) => element("option", { value, "data-key": value }, name));
}

export async function refreshLog() {
  const log = byID("log"), chosen = byID("source").value;
  const { text, path = "" } = await call("GET", `log?of=${encodeURIComponent(chosen)}`).catch((error) => ({ text: error.message }));
  if (chosen !== byID("source").value) return;
  const following = log.dataset.of !== chosen || log.scrollHeight - log.scrollTop - log.clientHeight < 8;
  patch(log, [text || "Nothing has been logged."]);
  log.title = path;
  log.dataset.of = chosen;
  if (following) log.scrollTop = log.scrollHeight;
}

export function showLog(chosen) {
  byID("source").value = chosen;
  byID("log").focus();
  refreshLog();
}

byID("source").addEventListener("change", refreshLog);
