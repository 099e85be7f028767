// Draws a trend as SVG. A point holds the extremes of its time, so the line is as thick as the values were apart.

import { html, svg } from "./dom.js";
import { DAY, HOUR, MINUTE, SECOND, clock, date, duration, number, shortClock, utcOffset } from "./words.js";

const MARGIN = { left: 62, right: 8, top: 8, axis: 22 };
const LANE = 14; // the height of each row of spells, under the plot
const PIXELS_A_TIME_LABEL = 80;
const VALUE_LABELS = 5;
const MAX_FORECAST_SHARE = 0.5; // of the span, so that a long forecast does not squeeze the past
const STRAY_FATES = ["doubted", "unmatched"]; // Such a result may be a typing error, so it stays at the edge of the scale.
const TIME_STEPS = [
  ...[10, 30].map((count) => count * SECOND),
  ...[1, 2, 5, 10, 15, 30].map((count) => count * MINUTE),
  ...[1, 2, 3, 6, 12].map((count) => count * HOUR),
  ...[1, 2, 4, 7, 14].map((count) => count * DAY),
];
// Each kind of spell has a named row of its own, so that none is told by its colour alone.
const SPELLS = [
  { name: "Uncertain", holds: (point) => point.quality === 1 },
  { name: "Bad", holds: (point) => point.quality === 2 },
  { name: "Alarm", holds: (point) => point.alarm === 3 },
];

export function timeAt(drawing, clientX) {
  const box = drawing.getBoundingClientRect();
  const share = (clientX - box.left - MARGIN.left) / (box.width - MARGIN.left - MARGIN.right);
  const start = Number(drawing.dataset.start);
  return share < 0 || share > 1 ? null : start + share * (Number(drawing.dataset.stop) - start);
}

// Splits the points into unbroken runs of those that `holds` is true of. No line crosses a time without estimates.
function runs(points, step, holds) {
  const found = [];
  let last = null;
  for (const point of points.filter((entry) => entry.quality !== null)) {
    if (holds(point) && last && point.time <= last.until + step) found.at(-1).push(point);
    else if (holds(point)) found.push([point]);
    last = holds(point) ? point : null;
  }
  return found;
}

function valueRange({ points, labResults, forecast, limit }) {
  const values = [
    ...points.flatMap((point) => [point.low, point.high, point.analyser_min, point.analyser_max]),
    ...forecast.flatMap((point) => [point.low, point.high]),
    ...labResults.filter((result) => !STRAY_FATES.includes(result.fate)).map((result) => result.value),
    limit?.high ?? limit?.low,
  ].filter(Number.isFinite);
  if (!values.length) return [0, 1];
  const least = Math.min(...values);
  const greatest = Math.max(...values);
  const room = 0.08 * (greatest - least || Math.abs(greatest) || 1);
  return [least - room, greatest + room];
}

function multiples(step, from, to) {
  const first = Math.ceil(from / step);
  return Array.from({ length: Math.floor(to / step) - first + 1 }, (_, place) => (first + place) * step);
}

function valueTicks(bottom, top) {
  const rough = (top - bottom) / VALUE_LABELS;
  const power = 10 ** Math.floor(Math.log10(rough));
  return multiples([1, 2, 5, 10].find((factor) => factor * power >= 0.8 * rough) * power, bottom, top);
}

function timeTicks(start, stop, width) {
  const step = TIME_STEPS.find((size) => ((stop - start) / size) * PIXELS_A_TIME_LABEL <= width) ?? TIME_STEPS.at(-1);
  return multiples(step, start + utcOffset(start), stop + utcOffset(stop)).map((local) => {
    const time = local - utcOffset(local);
    if (local % DAY === 0) return [time, date(time)];
    return [time, step < MINUTE ? clock(time) : shortClock(time)];
  });
}

const diamond = (x, y) => svg("path", { class: "lab", d: `M${x} ${y - 7}l7 7-7 7-7-7z` });
const line = (style, x1, y1, x2, y2) => svg("line", { class: style, x1, y1, x2, y2 });
const label = (x, y, anchor, text) => svg("text", { x, y, "text-anchor": anchor }, text);

export function chart(content, width = 320) {
  const { start, step, points, limit, cursor } = content;
  const latest = content.stop + MAX_FORECAST_SHARE * (content.stop - start);
  const forecast = content.forecast.filter((point) => point.value !== null && point.time <= latest);
  const stop = Math.min(Math.max(content.stop, content.forecast.at(-1)?.time ?? 0), latest);
  const [bottom, top] = valueRange({ ...content, forecast });
  const spells = limit ? SPELLS : SPELLS.slice(0, -1);
  const right = width - MARGIN.right;
  const floor = width < 600 ? 210 : 280;
  const lanesEnd = floor + 4 + spells.length * LANE;
  const x = (time) => Number((MARGIN.left + Math.max((time - start) / (stop - start), 0) * (right - MARGIN.left)).toFixed(1));
  const y = (value) => Number((floor - ((value - bottom) / (top - bottom)) * (floor - MARGIN.top)).toFixed(1));
  const path = (run, column) => run.map((point) => `${x(point.time)} ${y(point[column])}`).join("L");
  const band = (run, lower, upper) => `M${path(run, upper)}L${path([...run].reverse(), lower)}z`;

  function lane({ name, holds }, place) {
    const laneTop = floor + 4 + place * LANE;
    const blocks = runs(points, step, holds).map((run) => {
      const last = run.at(-1);
      const next = points.find((point) => point.time > last.time && point.quality !== null);
      const end = Math.min(last.until, next?.time ?? content.stop);
      const size = { width: Math.max(x(end) - x(run[0].time), 2), height: LANE - 4 };
      return svg("rect", { class: `spell-${name.toLowerCase()}`, x: x(run[0].time), y: laneTop + 2, ...size });
    });
    const rule = line("grid", MARGIN.left, laneTop + LANE / 2, right, laneTop + LANE / 2);
    return svg("g", {}, label(MARGIN.left - 4, laneTop + LANE - 3, "end", name), rule, blocks);
  }

  function limitLine() {
    const level = limit.high ?? limit.low;
    const text = `Limit ${number(level)}${limit.average_ms ? ` (${duration(limit.average_ms)} average)` : ""}`;
    return [line("limit", MARGIN.left, y(level), right, y(level)), label(MARGIN.left + 4, y(level) - 5, "start", text)];
  }

  const valued = runs(points, step, (point) => point.max !== null);
  const readings = points.filter((point) => point.analyser_max !== null);
  const readingMarks = readings.map((point) => `M${x(point.time)} ${y(point.analyser_min)}V${y(point.analyser_max)}`);
  return svg(
    "svg",
    { class: "chart", height: lanesEnd + MARGIN.axis, role: "img", "aria-label": "Trend", "data-start": start, "data-stop": stop },
    valueTicks(bottom, top).map((value) => [
      line("grid", MARGIN.left, y(value), right, y(value)),
      label(MARGIN.left - 6, y(value) + 4, "end", String(Number(value.toPrecision(10)))),
    ]),
    timeTicks(start, stop, right - MARGIN.left).map(([time, text]) => [
      line("grid", x(time), MARGIN.top, x(time), lanesEnd),
      x(time) < width - PIXELS_A_TIME_LABEL / 3 && label(x(time), lanesEnd + 16, "middle", text),
    ]),
    spells.map(lane),
    svg("path", { class: "interval", d: valued.map((run) => band(run, "low", "high")).join("") }),
    svg("path", { class: "analyser", d: readingMarks.join("") }),
    svg("path", { class: "estimate", d: valued.map((run) => band(run, "min", "max")).join("") }),
    forecast.length > 1 && [
      svg("path", { class: "interval", d: band(forecast, "low", "high") }),
      svg("path", { class: "forecast", d: `M${path(forecast, "value")}` }),
      line("cursor", x(content.stop), MARGIN.top, x(content.stop), floor),
    ],
    limit && limitLine(),
    content.labResults.map((result) => diamond(x(result.time), Math.min(Math.max(y(result.value), MARGIN.top), floor))),
    cursor !== null && line("cursor", x(cursor), MARGIN.top, x(cursor), lanesEnd),
  );
}

export function legend({ points, forecast, labResults }) {
  const key = (name, mark) => html("span", { class: "whole" }, svg("svg", { width: 22, height: 14 }, mark), name);
  const hasAnalyser = points.some((point) => point.analyser_max !== null);
  return html(
    "p",
    { class: "legend" },
    key("Estimate", line("estimate", 0, 7, 22, 7)),
    key("95% interval", svg("rect", { class: "interval", width: 22, height: 14 })),
    forecast.length > 0 && key("Forecast", line("forecast", 0, 7, 22, 7)),
    hasAnalyser && key("Analyser", svg("path", { class: "analyser", d: "M3 7v0M9 7v0M15 7v0M21 7v0" })),
    labResults.length > 0 && key("Lab result", diamond(11, 7)),
  );
}
