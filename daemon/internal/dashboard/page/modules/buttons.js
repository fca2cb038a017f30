// Sends a button's request, once for each time that a person means it.
import { call } from "./api.js";
import { byID, patch } from "./dom.js";
import { firstLine } from "./format.js";
import { showLog } from "./log.js";
import { actionOf, isSurprise } from "./pointer.js";
import { prose } from "./widgets.js";

const restTime = 1000; // ms after a press, which outlasts the slowest double click
const maxPending = 4; // a browser has six connections, and the page needs two for its facts
const main = document.querySelector("main");

const pending = new Set(), resting = new Set();
let toastTimer, inDaemon = [];

// Takes the presses that the daemon is still working on, which another tab, or this one before a reload, may have made.
export const setPresses = (presses) => (inDaemon = presses.map(({ post, name }) => JSON.stringify([post, name])));

const isOff = (button) =>
  "unavailable" in button.dataset || resting.has(button) || pending.has(actionOf(button)) ||
  inDaemon.includes(actionOf(button)) || Boolean(button.closest(".stale, .gone"));

// They are marked and not disabled, which would take the focus from them.
export function markButtons() {
  for (const button of main.querySelectorAll("button")) button.setAttribute("aria-disabled", isOff(button));
}

function toast(text, seconds) {
  patch(byID("toast"), prose(text));
  clearTimeout(toastTimer);
  if (seconds) toastTimer = setTimeout(() => toast(""), 1000 * seconds);
}

function rest(button) {
  resting.add(button);
  setTimeout(() => {
    resting.delete(button);
    markButtons();
  }, restTime);
}

async function press(button, refresh) {
  const { post, name, seconds, done } = button.dataset, action = actionOf(button);
  pending.add(action);
  rest(button);
  markButtons();
  toast("Working…");
  const succeeded = ({ displaced }) => (displaced ? toast(`${done} It took the place of ${displaced.join(", ")}.`, 15) : toast(done, 4));
  await call("POST", post, name ? { name } : seconds && { duration_s: Number(seconds) }).then(succeeded, (error) => toast(firstLine(error.message), 15));
  await refresh();
  pending.delete(action);
  markButtons();
}

export function watchButtons(refresh) {
  main.addEventListener("keydown", (event) => {
    if (event.repeat && event.key === "Enter") event.preventDefault(); // a key that is held is one press
  });
  main.addEventListener("click", ({ target, detail: clicks }) => {
    const button = target.closest("button");
    if (!button || clicks > 1 || isOff(button)) return;
    if (button.dataset.log) showLog(button.dataset.log);
    else if (clicks && isSurprise(button)) toast("That button had only just appeared there, so nothing was done.", 4);
    else if (pending.size >= maxPending) toast("Wait for the earlier requests to end.", 4);
    else press(button, refresh);
  });
}
