// The pieces that the parts of the page are made of.
import { element } from "./dom.js";
import { bare } from "./format.js";

// Only a command counts, as a name can have backticks too, also inside the command's quotes.
const command = /`((?:gaiad?|kill|taskkill|mv|Move-Item) (?:'[^']*'|[^`'])*)`/;

// Sets the commands in a sentence, which stand between backticks, as code.
export const prose = (text) => text.split(command).map((part, i) => (i % 2 ? element("code", {}, part) : part));

// What the slot is held for while all models are unloaded.
export const everyModel = "every model";

const hues = new Map();
export function hueOf(name) {
  const model = bare(name);
  if (model === everyModel) return "var(--quiet)";
  if (!hues.has(model)) hues.set(model, `var(--hue${hues.size % 6})`);
  return hues.get(model);
}

const tones = {
  good: ["running", "up", "ok", "loaded", "holding"],
  busy: ["working", "starting", "busy", "downloading", "loading", "kept", "running now", "low"],
  bad: ["restarting", "unresponsive", "failed", "down", "refusing", "invalid", "undelivered", "held_back"],
};
export const toneOf = (word) => Object.keys(tones).find((tone) => tones[tone].includes(word)) ?? "";

export const badge = (word) => element("span", { class: `badge ${toneOf(word)}` }, word);
export const quiet = (...text) => element("p", { class: "quiet" }, ...text);
export const headline = (...text) => element("p", { class: "headline" }, ...text);
export const modelName = (name) => element("span", {}, element("span", { class: "dot", "--hue": hueOf(name) }), bare(name));
export const facts = (...items) => quiet(items.filter(Boolean).map((item, i) => [i > 0 && " · ", item]));

// A button posts to a route, with a name or a duration as its body if it has one. done is what the page says after that.
export const button = (label, subject, { post, name, seconds, done, available = true }) => element("button", {
  "aria-label": `${label} ${subject}`, "data-post": post, "data-name": name, "data-seconds": seconds, "data-done": done,
  "data-unavailable": available ? undefined : "",
}, label);

export const logButton = (source, subject) => element("button", { "aria-label": `Show the log of ${subject}`, "data-log": source }, "Show log");

// A row's key says what it stands for, and must be unique in its list.
export const row = (key, title, details, buttons = []) => element("li", { class: "row", "data-key": key },
  element("div", { class: "about" }, element("p", { class: "name" }, title), details),
  buttons.length > 0 && element("div", { class: "actions" }, buttons));

export const list = (rows, total = rows.length) => [
  element("ul", { class: "rows", "data-key": "rows" }, rows),
  total > rows.length && quiet(`and ${total - rows.length} more`),
];
