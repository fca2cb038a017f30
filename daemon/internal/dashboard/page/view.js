// Lists the parts of the page. Each turns the daemon's state into the children of the element with its id.
import { agents, apps, runs } from "./modules/agents.js";
import { duration } from "./modules/format.js";
import { source } from "./modules/log.js";
import { lemonade, unload } from "./modules/models.js";
import { events, problems } from "./modules/notices.js";
import { pause } from "./modules/pause.js";
import { first, schedules } from "./modules/schedules.js";
import { servers } from "./modules/servers.js";
import { cache, slot, usage } from "./modules/sharing.js";
import { timeline } from "./modules/timeline.js";

const daemon = ({ daemon: d }) => [`${d.gaiad_version} · pid ${d.pid} · up ${duration(d.uptime_seconds)}`, d.restarting && " · restarting"];

export const parts = {
  daemon, problems, pause, unload, lemonade, servers, slot, timeline, usage, cache, agents, runs, apps, first, schedules, events, source,
};
