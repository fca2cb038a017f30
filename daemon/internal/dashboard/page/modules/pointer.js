// Keeps what is under the pointer where it is while the page changes around it.

const reactionTime = 600; // ms; a click sooner after a change was meant for what was there before
const main = document.querySelector("main");

let pointer, surprise, padding = 0;

const pointedAt = (selector) => pointer && document.elementFromPoint(pointer.x, pointer.y)?.closest(selector);

// What a button would do, as text that can be compared.
export const actionOf = (button) => button?.dataset.post && JSON.stringify([button.dataset.post, button.dataset.name]);

// Reports whether a button has only just come under a pointer that was aiming at something else.
export const isSurprise = (button) => surprise?.action === actionOf(button) && performance.now() - surprise.at < reactionTime;

export function steadily(change) {
  const anchor = pointedAt("button") ?? pointedAt(".row:has(button)");
  const top = anchor?.getBoundingClientRect().top, before = actionOf(pointedAt("button"));
  change();
  if (anchor?.isConnected) moveBack(anchor, top);
  else setPadding(0);
  const action = actionOf(pointedAt("button"));
  if (action && action !== before) surprise = { action, at: performance.now() };
}

// At the top of the page there is nowhere to scroll, so padding stands in for what has gone from above.
function moveBack(anchor, top) {
  const drift = () => anchor.getBoundingClientRect().top - top;
  if (Math.abs(drift()) < 1) return;
  setPadding(0);
  scrollBy(0, drift());
  setPadding(Math.max(0, -drift()));
}

function setPadding(pixels) {
  if (pixels !== padding) main.style.paddingTop = `${pixels}px`;
  padding = pixels;
}

addEventListener("pointermove", ({ clientX: x, clientY: y }) => {
  pointer = { x, y };
  if (surprise?.action !== actionOf(pointedAt("button"))) surprise = undefined;
});
document.documentElement.addEventListener("pointerleave", () => (pointer = undefined));
