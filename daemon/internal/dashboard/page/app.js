// Signs in, and keeps the page fresh while it is in view.
import { call, hasSession, signInWith } from "./modules/api.js";
import { markButtons, setPresses, watchButtons } from "./modules/buttons.js";
import { byID, patch } from "./modules/dom.js";
import { refreshLog } from "./modules/log.js";
import { steadily } from "./modules/pointer.js";
import { prose } from "./modules/widgets.js";
import { parts } from "./view.js";

const refreshEvery = 1000;
const main = document.querySelector("main");

let state, refreshTimer, latestRefresh = 0;

function showLink(word, trouble = "") {
  byID("pulse").textContent = word;
  byID("pulse").className = `badge ${trouble ? "bad" : "good"}`;
  byID("notice").hidden = !trouble;
  patch(byID("notice"), prose(trouble));
  main.classList.toggle("stale", Boolean(trouble));
  markButtons();
}

function render() {
  const choices = { span: Number(byID("span").value), routine: byID("routine").checked };
  for (const [id, part] of Object.entries(parts)) patch(byID(id), part(state, choices));
  document.title = state.problems.length ? `(${state.problems.length}) gaiad` : "gaiad";
  byID("first").hidden = byID("first").options.length < 2;
  main.hidden = false;
  setPresses(state.presses);
  markButtons();
}

async function refresh() {
  const turn = ++latestRefresh;
  const reply = await call("GET", byID("first").value > 0 ? `state?first_schedule=${byID("first").value}` : "state").catch((error) => error);
  if (turn !== latestRefresh) return; // a later one has the newer facts
  clearTimeout(refreshTimer);
  if (reply.status === 401) return showLink("signed out", `Signed out: ${reply.message}.`);
  if (!document.hidden) refreshTimer = setTimeout(refresh, refreshEvery);
  if (reply instanceof Error) {
    return showLink("offline", "gaiad is not answering. If it has stopped, run `gaiad start`, and then `gaiad dashboard` for a new link.");
  }
  state = reply;
  steadily(() => {
    showLink("live");
    render();
  });
  await refreshLog();
}

async function signIn() {
  const link = location.hash.slice(1);
  if (link) {
    history.replaceState(null, "", location.pathname);
    try {
      await signInWith(link);
    } catch (error) {
      if (!hasSession()) return showLink("signed out", `Cannot sign in: ${error.message}.`);
    }
  }
  await refresh();
}

watchButtons(refresh);
byID("span").addEventListener("change", render);
byID("first").addEventListener("change", refresh);
byID("routine").addEventListener("change", render);
document.addEventListener("visibilitychange", () => state && !document.hidden && refresh());
addEventListener("hashchange", signIn);
addEventListener("storage", refresh); // another tab has signed in
signIn();
