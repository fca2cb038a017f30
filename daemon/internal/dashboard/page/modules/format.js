// Writes numbers, times and names as text.

export function duration(seconds) {
  const s = Math.max(0, Math.floor(seconds));
  const [days, hours, minutes] = [s / 86400, (s % 86400) / 3600, (s % 3600) / 60].map(Math.floor);
  if (days) return `${days}d${hours}h`;
  if (hours) return `${hours}h${minutes}m`;
  return minutes ? `${minutes}m${s % 60}s` : `${s}s`;
}

export function size(bytes) {
  if (!bytes) return "0\u00a0B";
  const unit = Math.min(4, Math.floor(Math.log2(bytes) / 10));
  return `${(bytes / 1024 ** unit).toFixed(unit ? 1 : 0)}\u00a0${["B", "KiB", "MiB", "GiB", "TiB"][unit]}`;
}

export const count = (number) => Math.round(number).toLocaleString();
export const clock = (time) => new Date(time).toLocaleTimeString([], { hourCycle: "h23" });
export function dayAndTime(time) {
  const date = new Date(time), year = date.getFullYear() === new Date().getFullYear() ? undefined : "numeric";
  return date.toLocaleString([], { weekday: "short", day: "numeric", month: "short", year, hour: "2-digit", minute: "2-digit", hourCycle: "h23" });
}
export const unixTime = (time) => Date.parse(time) / 1000;

export const capital = (text) => text.charAt(0).toUpperCase() + text.slice(1);
export const firstLine = (text) => text.split("\n")[0].replace(/^(.{300}).+/u, "$1…");
export const bare = (model) => model.replace(/^(user\.)?(extra\.)?/, "");
export const who = (user) => user.name || user.holder;
