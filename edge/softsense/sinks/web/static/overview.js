// Every sensor at a glance.

import { get } from "./api.js";
import { html, quiet } from "./dom.js";
import { badge, moment, within } from "./words.js";

export function qualityOf(sensor, estimate) {
  if (estimate) return estimate.quality;
  return sensor.last_time ? "stale" : "waiting";
}

// The state that a sensor's card is marked with. Only a good one, inside its limit and with no problem, has none.
export function markOf(sensor, estimate) {
  const quality = qualityOf(sensor, estimate);
  const alarm = estimate?.limit?.alarm;
  if (alarm === "alarm" || (alarm === "pre_alarm" && quality !== "bad")) return alarm;
  return quality === "good" && (alarm === "unknown" || sensor.problem) ? "uncertain" : quality;
}

// The value with its interval and its states. `estimate` is null unless it is still valid.
export function reading(sensor, estimate) {
  const quality = qualityOf(sensor, estimate);
  const badges = html("p", { class: "badges" }, badge(quality), estimate?.limit && badge(estimate.limit.alarm));
  if (!estimate || estimate.value === null) {
    const last = quality === "stale" && quiet(`The last estimate was at ${moment(sensor.last_time)}.`);
    return [html("p", { class: "value none" }, "No value"), badges, last];
  }
  const shown = (value) => within(value, estimate.high - estimate.low);
  return [
    html("p", { class: "value" }, shown(estimate.value), " ", html("small", {}, sensor.unit)),
    quiet(`95% interval: ${shown(estimate.low)} to ${shown(estimate.high)}`),
    estimate.for_time && quiet(`This is for ${moment(estimate.for_time)}.`),
    badges,
  ];
}

export function title(tag, sensor) {
  return html(tag, {}, sensor.name, sensor.target !== sensor.name && html("span", { class: "quiet" }, ` ${sensor.target}`));
}

function tile(sensor, estimate) {
  const reasons = estimate ? sensor.reasons : [];
  return html(
    "a",
    { class: `card ${markOf(sensor, estimate)}`, href: `#${new URLSearchParams({ sensor: sensor.name })}` },
    title("h2", sensor),
    reading(sensor, estimate),
    reasons.length > 0 && html("p", {}, reasons[0].meaning, reasons.length > 1 && ` (${reasons.length - 1} more)`),
    sensor.problem && html("p", { class: "flag" }, "▲ ", sensor.problem),
  );
}

export const overviewScreen = {
  load: () => get("sensors"),
  draw({ sensors, failing_links: failing }, { current }) {
    const troubled = sensors.filter((sensor) => markOf(sensor, current(sensor)) !== "good").length;
    let headline = troubled ? `Sensors that need a look: ${troubled} of ${sensors.length}` : "Every sensor is good";
    if (!sensors.length) headline = "This gateway has no sensor";
    return [
      html("h1", {}, headline),
      failing.length > 0 && html("a", { class: "card uncertain", href: "#gateway" }, `▲ Links with a problem: ${failing.join(", ")}`),
      html("div", { class: "tiles" }, sensors.map((sensor) => tile(sensor, current(sensor)))),
    ];
  },
};
