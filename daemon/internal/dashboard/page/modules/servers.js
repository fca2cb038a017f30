// The servers that have been added beside this machine's.
import { element } from "./dom.js";
import { badge, facts, list, row } from "./widgets.js";

const serverRow = ({ name, url, kind, state, models, waiting }) =>
  row(name, [name, badge(state)], facts(url, kind, `models: ${models}`, waiting > 0 && `waiting: ${waiting}`));

export const servers = ({ servers: added = [] }) =>
  added.length > 0 && [element("div", { class: "title" }, element("h2", {}, "Other servers")), list(added.map(serverRow))];
