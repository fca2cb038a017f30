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

// Only the end of a log is sent, so new text would push out what is selected or scrolled to.
function isBeingRead(log) {
  const selection = getSelection();
  return log.scrollHeight - log.scrollTop - log.clientHeight >= 8 || (!selection.isCollapsed && selection.containsNode(log, true));
}

export async function refreshLog() {
  const log = byID("log"), chosen = byID("source").value;
  const { text, path = "" } = await call("GET", `log?of=${encodeURIComponent(chosen)}`).catch((error) => ({ text: error.message }));
  if (chosen !== byID("source").value) return;
  const paused = log.dataset.of === chosen && isBeingRead(log);
  byID("paused").hidden = !paused;
  if (paused) return;
  patch(log, [text || "Nothing has been logged."]);
  log.title = path;
  log.dataset.of = chosen;
  log.scrollTop = log.scrollHeight;
}

export function showLog(chosen) {
  byID("source").value = chosen;
  delete byID("log").dataset.of; // so that it shows the end
  byID("log").focus();
  refreshLog();
}

byID("source").addEventListener("change", refreshLog);
