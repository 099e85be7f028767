// One sensor's screen: its value, what to do, its trend, and the panels below.

import { get } from "./api.js";
import { html, quiet } from "./dom.js";
import { eventsCard } from "./gateway.js";
import { markOf, reading, title } from "./overview.js";
import { inputsCard, labCard, limitCard, modelCard } from "./panels.js";
import { Trend } from "./trend.js";
import { Why } from "./why.js";
import { duration, number, withCommands, within } from "./words.js";

const note = (...children) => html("div", { class: "note" }, children);
const strong = (...children) => html("strong", {}, children);

// Reasons that have the same remedy share it, since a dead link gives one for every tag.
function reasonNotes(sensor) {
  const meanings = new Map();
  for (const { meaning, remedy } of sensor.reasons) meanings.set(remedy, [...(meanings.get(remedy) ?? []), meaning]);
  return [...meanings].map(([remedy, all]) => note(strong(all.join(" ")), html("p", {}, withCommands(remedy))));
}

function stepButtons(sensor) {
  const tags = sensor.writable ? (sensor.status?.standing_steps ?? []) : [];
  return tags.map((tag) => html("button", { "data-change": "accept", "data-tag": tag }, `Accept the step of ${tag}`));
}

function forecastNote(sensor, estimate) {
  const end = estimate.forecast?.at(-1);
  if (!end || end.value === null) return null;
  const shown = (value) => within(value, end.high - end.low);
  return note(
    strong(`In ${duration(end.lead_s * 1000)}: ${shown(end.value)} ${sensor.unit}`),
    quiet(`95% interval: ${shown(end.low)} to ${shown(end.high)}.`, end.quality !== "good" && " This forecast is uncertain."),
  );
}

function adviceNote({ advice }) {
  if (!advice) return null;
  if (advice.dose === null) return note(strong("No advice"), quiet("Advice needs a good estimate and a good forecast."));
  return note(
    strong(`Advice: set ${advice.input} to ${number(advice.dose)} ${advice.unit}`),
    advice.state === "at_bound" && html("p", { class: "flag" }, "▲ Even the dose's bound is not enough to keep the limit."),
    quiet(`It is ${number(advice.present)} now. The gateway changes nothing by itself.`),
  );
}

function headCard(sensor, estimate) {
  return html(
    "section",
    { class: `card ${markOf(sensor, estimate)}` },
    title("h1", sensor),
    reading(sensor, estimate),
    sensor.problem && note(html("p", { class: "flag" }, "▲ ", sensor.problem)),
    estimate && [reasonNotes(sensor), stepButtons(sensor), forecastNote(sensor, estimate), adviceNote(estimate)],
  );
}

export function sensorScreen(name, redraw) {
  const trend = new Trend(name, redraw);
  const why = new Why(name, redraw);
  return {
    load: () => get("sensor", { sensor: name }),
    async follow(sensor) {
      await trend.follow(sensor);
      why.follow(sensor, trend);
    },
    reload: () => trend.reload(),
    press: (data) => trend.press(data),
    point: (event) => trend.point(event),
    draw(sensor, { current, isLost }) {
      const estimate = current(sensor);
      return [
        html("div", { class: "lead" }, headCard(sensor, estimate), trend.card(sensor, estimate)),
        html(
          "div",
          { class: "panels" },
          why.card(sensor),
          inputsCard(sensor, isLost),
          limitCard(sensor, estimate),
          labCard(sensor, trend.labResults),
          modelCard(sensor),
          eventsCard(sensor.events, { withSubject: false }),
        ),
      ];
    },
  };
}
