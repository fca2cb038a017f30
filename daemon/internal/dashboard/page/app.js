// Signs in, keeps the page fresh while it is in view, and sends the buttons' requests.
import { parts, patch, prose } from "./view.js";

const refreshEvery = 1000;
const byID = (id) => document.getElementById(id);
const main = document.querySelector("main");

let state, refreshTimer, toastTimer;

async function call(method, path, token = sessionStorage.getItem("session")) {
  const response = await fetch(`dashboard/${path}`, {
    method, headers: { Authorization: `Bearer ${token}` }, signal: method === "GET" ? AbortSignal.timeout(15_000) : null,
  });
  const body = await response.json();
  if (!response.ok) throw Object.assign(new Error(body.detail), { status: response.status });
  return body;
}

function showLink(word, trouble = "") {
  byID("pulse").textContent = word;
  byID("pulse").className = `badge ${trouble ? "bad" : "good"}`;
  byID("notice").hidden = !trouble;
  patch(byID("notice"), prose(trouble));
  main.classList.toggle("stale", Boolean(trouble));
}

function render() {
  const choices = { span: Number(byID("span").value), routine: byID("routine").checked };
  for (const [id, part] of Object.entries(parts)) patch(byID(id), part(state, choices));
  byID("unload").setAttribute("aria-disabled", !state.models.length);
  document.title = state.problems.length ? `(${state.problems.length}) gaiad` : "gaiad";
  main.hidden = false;
}

async function refreshLog() {
  const log = byID("log"), source = byID("source").value;
  const { text, path = "" } = await call("GET", `log?of=${encodeURIComponent(source)}`).catch((error) => ({ text: error.message }));
  if (source !== byID("source").value) return;
  const following = log.title !== path || log.scrollHeight - log.scrollTop - log.clientHeight < 8;
  patch(log, [text || "Nothing has been logged."]);
  log.title = path;
  if (following) log.scrollTop = log.scrollHeight;
}

async function refresh() {
  try {
    state = await call("GET", "state");
    render();
    showLink("live");
    await refreshLog();
  } catch (error) {
    if (error.status === 401) return showLink("signed out", `Signed out: ${error.message}.`);
    showLink("offline", "gaiad is not answering. If it has stopped or restarted, run `gaiad dashboard` for a new link.");
  }
  clearTimeout(refreshTimer);
  if (!document.hidden) refreshTimer = setTimeout(refresh, refreshEvery);
}

async function signIn() {
  const link = location.hash.slice(1);
  if (link) {
    history.replaceState(null, "", location.pathname);
    try {
      sessionStorage.setItem("session", (await call("POST", "session", link)).session);
    } catch (error) {
      if (!sessionStorage.getItem("session")) return showLink("signed out", `Cannot sign in: ${error.message}.`);
    }
  }
  await refresh();
}

function toast(text, seconds) {
  patch(byID("toast"), prose(text));
  clearTimeout(toastTimer);
  if (seconds) toastTimer = setTimeout(() => toast(""), 1000 * seconds);
}

const pending = new Set();

async function press(button) {
  const { post, done } = button.dataset;
  if (button.getAttribute("aria-disabled") === "true" || pending.has(post)) return;
  pending.add(post);
  toast("Working…");
  await call("POST", post).then(() => toast(done, 4), (error) => toast(error.message, 15));
  pending.delete(post);
  await refresh();
}

main.addEventListener("click", ({ target }) => target.dataset.post && press(target));
byID("span").addEventListener("change", render);
byID("routine").addEventListener("change", render);
byID("source").addEventListener("change", refreshLog);
document.addEventListener("visibilitychange", () => state && !document.hidden && refresh());
addEventListener("hashchange", signIn);
signIn();
