// Turns the daemon's state into elements. Every string becomes a text node, never markup.

export function element(tag, attributes, ...children) {
  const node = document.createElement(tag);
  for (const [name, value] of Object.entries(attributes)) {
    if (name.startsWith("--")) node.style.setProperty(name, value);
    else node.setAttribute(name, value);
  }
  node.append(...children.flat().filter((child) => child || child === 0));
  return node;
}

// Changes only what differs, so that focus, selection and a click in progress survive a refresh.
export function patch(parent, wanted) {
  const nodes = [...element("div", {}, wanted).childNodes];
  nodes.forEach((next, i) => {
    const old = parent.childNodes[i];
    if (!old) parent.append(next);
    else if (old.isEqualNode(next)) return;
    // A button for something else is a new button, or a key press could land on the wrong agent.
    else if (old.nodeName !== next.nodeName || old.dataset?.post !== next.dataset?.post) old.replaceWith(next);
    else if (old.nodeType === Node.TEXT_NODE) old.data = next.data;
    else {
      for (const { name } of [...old.attributes]) if (!next.hasAttribute(name)) old.removeAttribute(name);
      for (const { name, value } of next.attributes) {
        if (name === "style") old.style.cssText = value; // the policy forbids setting it as an attribute
        else old.setAttribute(name, value);
      }
      patch(old, [...next.childNodes]);
    }
  });
  while (parent.childNodes.length > nodes.length) parent.lastChild.remove();
}

// Sets the commands in a sentence, which stand between backticks, as code.
export const prose = (text) => text.split("`").map((part, i) => (i % 2 ? element("code", {}, part) : part));

function duration(seconds) {
  const s = Math.max(0, Math.floor(seconds));
  const [days, hours, minutes] = [s / 86400, (s % 86400) / 3600, (s % 3600) / 60].map(Math.floor);
  if (days) return `${days}d${hours}h`;
  if (hours) return `${hours}h${minutes}m`;
  return minutes ? `${minutes}m${s % 60}s` : `${s}s`;
}

function size(bytes) {
  if (!bytes) return "–";
  const unit = Math.min(4, Math.floor(Math.log2(bytes) / 10));
  return `${(bytes / 1024 ** unit).toFixed(unit ? 1 : 0)}\u00a0${["B", "KiB", "MiB", "GiB", "TiB"][unit]}`;
}

const hues = new Map();
function hueOf(model) {
  if (!hues.has(model)) hues.set(model, `var(--hue${hues.size % 6})`);
  return hues.get(model);
}

const tones = { running: "good", working: "busy", starting: "busy", restarting: "bad", unresponsive: "bad", failed: "bad" };
const badge = (word) => element("span", { class: `badge ${tones[word] ?? ""}` }, word);
const quiet = (...text) => element("p", { class: "quiet" }, ...text);
const headline = (text) => element("p", { class: "headline" }, text);
const modelName = (name) => element("span", {}, element("span", { class: "dot", "--hue": hueOf(name) }), name);
const who = (user) => user.name || user.holder;
const capital = (text) => text.charAt(0).toUpperCase() + text.slice(1);
const clock = (time) => new Date(time).toLocaleTimeString([], { hourCycle: "h23" });

function table(titles, rows, most = 12) {
  if (!rows.length) return [];
  return [
    element("table", {},
      element("tr", {}, titles.map((title) => element("th", { scope: "col" }, title))),
      rows.slice(0, most).map((cells) => element("tr", {}, cells.map((cell) => element("td", {}, cell))))),
    rows.length > most && quiet(`and ${rows.length - most} more`),
  ];
}

function button(label, subject, post, done, enabled = true) {
  return element("button", { "aria-label": `${label} ${subject}`, "aria-disabled": !enabled, "data-post": post, "data-done": done }, label);
}

function lemonade({ lemonade: { embedded: own, external_url: external, config_error: faulty }, models, outlook }) {
  if (external) return [headline("External server"), quiet(`${external}, which gaiad leaves alone`)];
  const memory = models.reduce((sum, model) => sum + model.memory_bytes, 0);
  const advice = { stopped: faulty ? "It cannot start until its settings are corrected" : "It starts when it is needed", not_installed: "Install it with `gaiad init`" };
  let state = capital(own.state.replace("_", " "));
  if (own.state === "running") state += models.length ? `, with ${size(memory)} of models` : ", with no model loaded";
  return [
    headline(state),
    quiet(prose(capital(outlook || advice[own.state] || ""))),
    ...table(["Model", "Type", "Memory", "State"],
      models.map((model) => [modelName(model.name), model.type, size(model.memory_bytes), badge(model.busy ? "working" : "idle")])),
  ];
}

function slot({ slot: { active, holders = [], waiting } }) {
  if (!active) return [headline("Free"), quiet("The next request goes straight to the model")];
  const row = (user, seconds, note) => [
    who(user) + (user.pid > 0 ? `, pid ${user.pid}` : ""), modelName(user.model), user.priority, duration(seconds),
    note + (user.interruptions ? ` (interruptions: ${user.interruptions})` : ""),
  ];
  return [
    headline(holders.length > 1 ? `${holders.length} share it` : `${who(active)} has it`),
    ...table(["Holding", "Model", "Priority", "For", "As"], holders.map((holder) => row(holder, holder.held_for_s, holder.shared ? "shared" : "plain lease"))),
    ...table(["Waiting", "Model", "Priority", "For", "Why"], waiting.map((waiter) => row(waiter, waiter.waited_s, waiter.reason))),
  ];
}

function timeline({ turns, now, slot: { waiting } }, { span }) {
  span ||= Math.max(10, 1.03 * (now - Math.min(now, ...turns.map((turn) => turn.granted_at))));
  const start = now - span;
  const queued = waiting.slice(0, 12).map((waiter) => ({ ...waiter, granted_at: now, held_s: 0, queued: true }));
  const shown = [...turns, ...queued].filter((turn) => turn.granted_at + turn.held_s >= start);
  if (!shown.length) return [quiet("Nobody has held the slot in this time.")];

  const bar = (kind, turn, from, length, more) => element("span", {
    class: kind, "--hue": hueOf(turn.model), "--from": `${(100 * (from - start)) / span}%`, "--length": `${(100 * length) / span}%`, ...more,
  });
  const bars = (turn) => {
    const title = `${clock(1000 * turn.granted_at)} ${turn.model}: waited ${duration(turn.waited_s)}, held ${duration(turn.held_s)}, ${turn.ending || "going on"}${turn.interrupted_by ? ` by ${turn.interrupted_by}` : ""}`;
    return [
      bar("wait", turn, turn.granted_at - turn.waited_s, turn.waited_s),
      !turn.queued && bar(`turn ${turn.ending}`, turn, turn.granted_at, turn.held_s, { title, role: "img", "aria-label": title }),
    ];
  };
  const lane = (name, content) => element("div", { class: "lane" }, element("span", { title: name }, name), content);
  const marks = [1, 0.75, 0.5, 0.25].map((part) => `${duration(span * part)} ago`);
  return [
    ...[...new Set(shown.map(who))].slice(-24).map((name) =>
      lane(name, element("div", { class: "track" }, shown.filter((turn) => who(turn) === name).flatMap(bars)))),
    lane("", element("div", { class: "axis" }, [...marks, "now"].map((mark) => element("span", {}, mark)))),
    lane("", element("div", { class: "legend" }, [...new Set(shown.map((turn) => turn.model))].map(modelName), element("span", {}, "A thin line is a wait"))),
  ];
}

function agents(state) {
  return table(["Agent", "State", "Up", "Memory", "Restarts", ""], state.agents.map((agent) => {
    const id = agent.agent_id, path = `agents/${encodeURIComponent(id)}`, stopped = agent.condition === "stopped";
    return [id, badge(agent.condition), agent.pid ? duration(agent.uptime_s) : "–", size(agent.memory_bytes), agent.restarts,
      element("div", { class: "actions" },
        button(stopped ? "Start" : "Restart", id, `${path}/restart`, `${id} is running.`),
        button("Stop", id, `${path}/stop`, `${id} is stopped.`, !stopped))];
  }), Infinity);
}

const runs = (state) => table(["Run", "Agent", "For", "Last heard", ""], state.runs.map((run) => [
  run.id, run.agent, duration(run.running_s), run.silent_s === null ? "not yet" : `${duration(run.silent_s)} ago`,
  element("div", { class: "actions" }, button("Cancel", `run ${run.id}`, `runs/${run.id}/cancel`, "The run is cancelled.")),
]));

const apps = (state) => [
  !state.apps.length && quiet("No app is connected."),
  ...table(["App", "Kind", "Pid"], state.apps.map((app) => [app.name, app.agent ? "agent, holds nothing" : app.kind, app.pids.join(", ")])),
  state.openai.listening && quiet("OpenAI port ", element("code", {}, state.openai.base_url), `, open requests: ${state.openai.open_requests}`),
];

const schedules = (state) => [
  !state.schedules.length && quiet("No schedule is due."),
  ...table(["Schedule", "Next", "In"], state.schedules.map(({ name, due }) => [
    name, new Date(due).toLocaleString([], { weekday: "short", day: "numeric", month: "short", hour: "2-digit", minute: "2-digit", hourCycle: "h23" }), duration(Date.parse(due) / 1000 - state.now),
  ])),
];

const events = (state, { routine }) => state.events.filter((event) => routine || event.level !== "routine").map((event) =>
  element("li", { title: event.kind },
    element("time", { datetime: event.time }, clock(event.time)),
    element("span", { class: { warning: "bad", routine: "quiet" }[event.level] ?? "" }, event.message)));

const problems = (state) => state.problems.map(({ cause, fix }) =>
  element("p", { class: "notice" }, element("strong", {}, cause), fix && prose(capital(fix))));

const daemon = ({ daemon: d }) => [`${d.gaiad_version} · pid ${d.pid} · up ${duration(d.uptime_seconds)}`, d.restarting && " · restarting"];

const source = (state) => [["daemon", "gaiad"], ["lemonade", "Lemonade"], ...state.agents.map(({ agent_id: id }) => [`agent:${id}`, id])]
  .map(([value, name]) => element("option", { value }, name));

// Each part fills the element of the same id.
export const parts = { daemon, problems, lemonade, slot, timeline, agents, runs, apps, schedules, events, source };
