// The model server, its models and its downloads.
import { element } from "./dom.js";
import { bare, capital, count, duration, size } from "./format.js";
import { badge, button, facts, headline, list, modelName, prose, quiet, row } from "./widgets.js";

const maxRows = 50;

export const unload = ({ models, external }) =>
  !external && button("Unload all", "models", { post: "unload", done: "The models are unloaded.", available: models.length > 0 });

function ownServer({ lemonade: { embedded: own, config_error: faulty }, models, loading, outlook }) {
  const memory = models.reduce((sum, model) => sum + model.memory_bytes, 0);
  const advice = { stopped: faulty ? "It cannot start until its settings are corrected" : "It starts when it is needed", not_installed: "Install it with `gaiad init`" };
  let state = capital(own.state.replace("_", " "));
  if (loading) state = `Loading ${loading.map(bare).join(", ")}`;
  else if (own.state === "running" && !models.length) state += ", with no model loaded";
  if (memory) state += `, with ${size(memory)} of models`;
  return [headline(state), quiet(prose(capital(outlook || advice[own.state] || "")))];
}

const externalServer = ({ url, state }) => [headline("External server ", badge(state)), quiet(url)];

function modelButtons(name, { entry, use, kept }, external) {
  if (entry?.recipe === "cloud" || (external && !entry?.recipe)) return []; // such a model loads by itself
  const load = button("Load", name, { post: "models/load", name, done: `${name} is loaded.`, available: !use });
  return external ? [load] : [
    load,
    button("Keep", name, { post: "models/keep", name, done: `${name} is loaded, and kept until you unload it.`, available: !kept }),
    button("Unload", name, { post: "models/unload", name, done: `${name} is unloaded.`, available: Boolean(use || kept) }),
  ];
}

// What is about to happen to a model, if anything.
function changeOf(name, use, { loading = [], presses }) {
  const pressed = (...posts) => presses.some((press) => posts.includes(press.post) && (press.name ?? name) === name);
  if (use) return pressed("models/unload", "unload") && "waiting to unload";
  return loading.map(bare).includes(name) ? "loading" : pressed("models/load", "models/keep") && "waiting to load";
}

function modelRow(name, { entry, use }, state) {
  const { external } = state, change = changeOf(name, use, state);
  const kept = Boolean(use?.kept || entry?.kept);
  const details = use
    ? facts(use.type, use.ctx_size && `context of ${count(use.ctx_size)}`, use.memory_bytes > 0 && size(use.memory_bytes),
      use.freed_in_s !== undefined && `unloads in ${duration(use.freed_in_s)}`)
    : facts(external ? "available" : "downloaded", kept && !change && "not loaded", entry.size_bytes && size(entry.size_bytes));
  return row(`model ${name}`, [modelName(name), use && badge(use.busy ? "working" : "loaded"), kept && badge("kept"), change && badge(change)],
    details, modelButtons(name, { entry, use, kept }, external));
}

const downloadRow = ({ model, for: asker, done_bytes: done, total_bytes: total }, i) => row(`download ${i}`, [model, badge("downloading")], [
  element("progress", { max: total || undefined, value: total ? done : undefined, "aria-label": `Download of ${model}` }),
  facts(total ? `${size(done)} of ${size(total)}` : size(done), asker && `for ${asker}`),
]);

// The rows are in the order of their names, so that loading one moves none.
function modelRows(state) {
  const { models, downloaded } = state;
  const byName = new Map(models.map((use) => [bare(use.name), { use }]));
  for (const entry of downloaded ?? []) {
    if (byName.has(bare(entry.id)) || byName.size < maxRows) byName.set(bare(entry.id), { ...byName.get(bare(entry.id)), entry });
  }
  return [...byName].sort(([a], [b]) => a.localeCompare(b)).map(([name, model]) => modelRow(name, model, state));
}

export function lemonade(state) {
  const { external, downloaded, downloads = [] } = state;
  return [
    external ? externalServer(external) : ownServer(state),
    list([...modelRows(state), ...downloads.map(downloadRow)], downloaded?.length + downloads.length),
    downloaded?.length === 0 && !external && quiet(prose("No model is downloaded. Get one with `gaiad init`.")),
    !downloaded && !external && state.lemonade.embedded.state === "stopped" && quiet(prose("Its models are listed once it runs: `gaiad lemonade start`")),
  ];
}
