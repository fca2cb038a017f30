// The model slot's past: a lane for each app, with a track for each of its requests that overlap.
import { element } from "./dom.js";
import { bare, clock, duration, who } from "./format.js";
import { everyModel, hueOf, modelName, quiet } from "./widgets.js";

const maxLanes = 24, maxWaiters = 12;

const appOf = (turn) => who(turn).replace(/ \(pid \d+\)$/, "");
const begin = (turn) => turn.granted_at - turn.waited_s;
const end = (turn) => turn.granted_at + turn.held_s;

// Puts each turn in the first track that is free, give or take the rounding of its times.
function tracksOf(turns) {
  const tracks = [];
  for (const turn of turns.toSorted((a, b) => begin(a) - begin(b))) {
    const free = tracks.find((track) => end(track.at(-1)) <= begin(turn) + 0.005);
    if (free) free.push(turn);
    else tracks.push([turn]);
  }
  return tracks;
}

function describe(turn) {
  const subject = `${clock(1000 * begin(turn))} ${who(turn)}, ${bare(turn.model)}`;
  if (turn.queued) return `${subject}: waiting for ${duration(turn.waited_s)}, as ${turn.reason}`;
  const waited = `waited ${duration(turn.waited_s)}${turn.waited_for ? ` (${turn.waited_for})` : ""}`;
  return `${subject}: ${waited}, held ${duration(turn.held_s)}, ${turn.ending || "going on"}${turn.interrupted_by ? ` by ${turn.interrupted_by}` : ""}`;
}

const lane = (name, content) => element("div", { class: "lane" }, element("span", { title: name }, name), content);
const sample = (kind, text) => element("span", {}, element("span", { class: `sample ${kind}` }), text);

export function timeline({ turns, now, slot: { waiting } }, { span }) {
  span ||= Math.max(10, 1.03 * (now - Math.min(now, ...turns.map(begin))));
  const start = now - span;
  const queued = waiting.slice(0, maxWaiters).map((waiter) => ({ ...waiter, granted_at: now, held_s: 0, queued: true }));
  const shown = [...turns, ...queued].filter((turn) => end(turn) >= start);
  if (!shown.length) return [quiet("Nobody has held the slot in this time.")];

  const bar = (kind, turn, from, length) => element("span", {
    class: kind, title: describe(turn), role: "img", "aria-label": describe(turn),
    "--hue": hueOf(turn.model), "--from": `${(100 * (from - start)) / span}%`, "--length": `${(100 * length) / span}%`,
  });
  const bars = (turn) => [
    turn.waited_s > 0 && bar("wait", turn, begin(turn), turn.waited_s),
    !turn.queued && bar(`turn ${turn.ending}`, turn, turn.granted_at, turn.held_s),
  ];
  const tracks = (app) => tracksOf(shown.filter((turn) => appOf(turn) === app)).map((track) => element("div", { class: "track" }, track.map(bars)));
  const models = [...new Set(shown.map((turn) => bare(turn.model)))].filter((model) => model !== everyModel);
  const marks = [1, 0.75, 0.5, 0.25].map((part) => `${duration(span * part)} ago`);
  return [
    [...new Set(shown.map(appOf))].slice(-maxLanes).sort((a, b) => a.localeCompare(b)).map((app) => lane(app, element("div", { class: "tracks" }, tracks(app)))),
    lane("", element("div", { class: "axis" }, [...marks, "now"].map((mark) => element("span", {}, mark)))),
    lane("", element("div", { class: "legend" },
      models.map(modelName), sample("waiting", "waiting"), sample("interrupted", "interrupted"))),
  ];
}
