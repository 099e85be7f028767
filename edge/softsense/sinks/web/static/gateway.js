// The technician's screen: links, models, tags and events.

import { get } from "./api.js";
import { card, html, quiet, table, whole } from "./dom.js";
import { badge, clock, date, duration, moment, number, sentence, withLocalTimes } from "./words.js";

export function eventsCard(events, { withSubject }) {
  const rows = events.map((event) => [
    [whole(date(event.time)), " ", whole(clock(event.time))],
    [withSubject && html("strong", {}, event.subject, ": "), withLocalTimes(event.text)],
  ]);
  return card("Recent events", html("div", { class: "events" }, table(null, rows)));
}

function linksCard(health, isCurrent) {
  const state = (problem) => {
    if (!isCurrent) return "Not known";
    return problem ? [badge("bad", "✕ Failing"), quiet(sentence(problem))] : badge("good", "✓ Working");
  };
  const sources = Object.entries(health.sources).map(([name, source]) => [
    [name, quiet("source")],
    state(Object.keys(source.problems).join("; ")),
    "",
    "",
  ]);
  const outputs = Object.entries(health.sinks).map(([kind, sink]) => [
    [whole(kind), quiet("output")],
    state(sink.problem ?? (sink.connected === false && "it is not connected")),
    number(sink.backlog),
    number(sink.dropped),
  ]);
  return card("Links", table(["Link", "State", "Backlog", "Lost"], [...sources, ...outputs]));
}

function modelsCard(health) {
  const rows = Object.entries(health.sensors).map(([name, status]) => [
    name,
    [whole(status.model), status.shadow && quiet(`shadow ${status.shadow.model}`)],
    number(status.model_age_days),
    status.last_reference ? moment(status.last_reference.time) : "None",
  ]);
  return card("Models", table(["Sensor", "Model", "Days since its data", "Last reference"], rows));
}

function tagsCard(tags, health, isLost) {
  const causes = new Map();
  for (const source of Object.values(health.sources)) {
    for (const [cause, failed] of Object.entries(source.problems)) failed.forEach((tag) => causes.set(tag, cause));
  }
  const rows = tags.map(([tag, value]) => {
    if (value !== null && !isLost) return [tag, number(value)];
    return [tag, [html("span", { class: "flag" }, "✕ No value"), causes.has(tag) && quiet(sentence(causes.get(tag)))]];
  });
  return card("Tags", table(["Tag", "Value"], rows));
}

export const gatewayScreen = {
  load: () => get("gateway"),
  draw({ version, scan_ms: scan, is_scanning: isScanning, health, tags, events }, { isLost }) {
    const counts = health ? ` Missed scans: ${health.overruns}. Clock steps: ${health.clock_steps}.` : "";
    const eventList = eventsCard(events, { withSubject: true });
    const cards = health ? [linksCard(health, isScanning && !isLost), tagsCard(tags, health, isLost), modelsCard(health)] : [];
    return [
      quiet(`softsense ${version} scans every ${duration(scan)}.${counts}`),
      !isScanning && html("p", { class: "flag" }, "▲ The gateway is not scanning, so its links are not known."),
      html("div", { class: "panels" }, cards),
      eventList,
    ];
  },
};
