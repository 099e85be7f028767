// The smaller cards of a sensor's screen.

import { card, html, quiet, svg, table, whole } from "./dom.js";
import { duration, moment, number, percent, sentence, signed } from "./words.js";

const BAR = { width: 104, margin: 14 }; // The trained range lies between the margins.
const VERDICTS = { usable: "Usable", weak: "Weak", no_skill: "No skill shown" };

function rangeBar(value, { low, high }) {
  const inner = BAR.width - 2 * BAR.margin;
  const share = high > low ? (value - low) / (high - low) : 0.5 + Math.sign(value - low);
  const x = Math.min(Math.max(BAR.margin + share * inner, 2), BAR.width - 2);
  return svg(
    "svg",
    { class: "bar", width: BAR.width, height: 14, "aria-hidden": true },
    svg("rect", { class: "range", x: BAR.margin, y: 4, width: inner, height: 6, rx: 3 }),
    value !== null && svg("rect", { class: "marker", x: x - 2, y: 0, width: 4, height: 14, rx: 1 }),
  );
}

function inputFlag(value, { low, high }) {
  if (value === null) return "✕ No value";
  if (value > high) return "▲ Above";
  return value < low ? "▼ Below" : null;
}

export function inputsCard(sensor, isLost) {
  const rows = sensor.inputs.map((input) => {
    const value = isLost ? null : input.value;
    const flag = inputFlag(value, input);
    return [
      [input.tag, input.role !== "input" && html("span", { class: "quiet" }, ` (${input.role})`)],
      [value !== null && [whole(number(value)), " ", whole(input.unit)], flag && html("p", { class: "flag whole" }, flag)],
      [rangeBar(value, input), quiet(whole(`${number(input.low)} to ${number(input.high)}`))],
    ];
  });
  const isAnyMissing = !isLost && sensor.inputs.some((input) => input.value === null);
  const hint = isAnyMissing && quiet(html("a", { href: "#gateway" }, "See why a tag has no value."));
  return card("Inputs", table(["Tag", "Now", "Trained range"], rows), hint);
}

export function limitCard({ limit, unit }, estimate) {
  if (!limit) return null;
  const level = limit.high === null ? `At least ${number(limit.low)}` : `At most ${number(limit.high)}`;
  const averaged = limit.average_ms ? `, as an average over ${duration(limit.average_ms)}` : "";
  const report = estimate?.limit ?? {};
  const figures = [
    ["Chance of passing it", report.chance, percent],
    ["Average so far", report.average, number],
    ["Heading for", report.projection, number],
    ["The remaining time may average", report.allowance, number],
    ["Time with a value", report.availability, percent],
  ];
  const rows = figures.filter(([, value]) => Number.isFinite(value)).map(([name, value, spell]) => [name, spell(value)]);
  return card("Limit", html("p", {}, `${level} ${unit}`.trim(), averaged, "."), table(null, rows));
}

export function labCard(sensor, results) {
  const rows = [...results].reverse().map((result) => [
    moment(result.time),
    whole(number(result.value)),
    whole(sentence(result.fate)),
    sensor.writable && html("button", { "data-change": "retract", "data-time": result.time, "data-value": result.value }, "Retract"),
  ]);
  return card(
    "Lab results",
    rows.length ? table(["Sample taken", "Result", "Status", ""], rows) : quiet("There is none in the time that the trend shows."),
    sensor.writable
      ? html("p", {}, html("button", { class: "primary", "data-change": "lab" }, "Enter a lab result"))
      : quiet("This page is read-only, since no password is set."),
  );
}

export function modelCard({ model, status, unit }) {
  const last = status?.last_reference;
  const rows = [
    ["Model", model.id],
    ["Verdict in training", VERDICTS[model.verdict]],
    model.trained_until && ["Trained on data until", new Date(model.trained_until).toLocaleDateString(undefined, { dateStyle: "medium" })],
    status && ["Correction by references", `${signed(status.bias)} ${unit}`],
    status && ["Last reference", last ? `${number(last.value)} at ${moment(last.time)}` : "None"],
  ];
  return card("Model", table(null, rows.filter((row) => row)));
}
