// Whether background work runs, and the buttons that give the machine back.
import { dayAndTime, duration } from "./format.js";
import { badge, button, list, quiet, row } from "./widgets.js";

function pausedRow({ until }, now) {
  const span = until ? `until ${dayAndTime(1000 * until)}, in ${duration(until - now)}` : "until you resume";
  return row("pause", ["gaiad", badge("paused")], quiet(`Background work and schedules wait ${span}. Your own questions are still answered.`),
    [button("Resume", "gaiad", { post: "resume", done: "gaiad has resumed." })]);
}

const runningRow = () => row("pause", "Need the machine?", quiet("A pause unloads the models, and holds background work and schedules."), [
  button("Pause for an hour", "gaiad", { post: "pause", seconds: 3600, done: "gaiad is paused for an hour." }),
  button("Pause", "gaiad", { post: "pause", done: "gaiad is paused." }),
]);

export const pause = ({ daemon: { pause: paused, low_battery: battery }, now }) => list([
  paused ? pausedRow(paused, now) : runningRow(),
  battery && row("battery", ["Battery", badge("low")], quiet(`At ${battery.percent}%, background work waits for mains power.`)),
].filter(Boolean));
