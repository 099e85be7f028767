// Keeps a sensor's trend up to date, and has its buttons. chart.js draws it.

import { LONG_TIMEOUT, Refusal, get } from "./api.js";
import { chart, legend, timeAt } from "./chart.js";
import { html, quiet } from "./dom.js";
import { DAY, HOUR, MINUTE, duration, moment, number, within } from "./words.js";

const SPANS = [2 * MINUTE, 10 * MINUTE, HOUR, 8 * HOUR, DAY, 7 * DAY, 28 * DAY];
const POINTS = 600; // about one for each pixel or two
const ANALYSER_DELAY = 10 * MINUTE; // A reading is for an earlier time, so that much may be asked for again.
const QUALITIES = ["good", "uncertain", "bad"];

let span = 10 * MINUTE; // It stays as it was chosen, from one sensor to the next.

function asRows(columns) {
  return columns.time.map((_, row) => Object.fromEntries(Object.entries(columns).map(([name, values]) => [name, values[row]])));
}

export class Trend {
  constructor(sensor, redraw) {
    this.sensor = sensor;
    this.redraw = redraw;
    this.unit = null;
    this.points = [];
    this.labResults = [];
    this.note = null;
    this.now = 0; // by the gateway's clock
    this.lead = 0; // how far ahead the sensor's estimates are for
    this.end = null; // null while the trend follows the present
    this.cursor = null;
    this.step = 0;
    this.isLoading = false;
    this.reload();
  }

  // Has the next request fetch the whole trend, and not only its newest points.
  reload() {
    this.view = Symbol("view");
    this.isComplete = false;
  }

  get stop() {
    return this.end ?? this.now + this.lead;
  }

  async follow({ now, estimate, unit }) {
    if (now < this.now || unit !== this.unit) this.reload(); // The gateway's clock was set back, or its model is new.
    this.unit = unit;
    if (estimate) this.lead = estimate.for_time ? Date.parse(estimate.for_time) - Date.parse(estimate.time) : 0;
    this.now = now;
    await this.load();
  }

  async load() {
    if (this.isLoading) return;
    const { view, stop } = this;
    const query = { sensor: this.sensor, from: stop - span, to: stop, step: span / POINTS, since: this.firstNewTime() };
    this.isLoading = true;
    try {
      const answer = await get("trend", query, LONG_TIMEOUT);
      if (view === this.view) this.take(answer, query.from);
    } catch (error) {
      this.note = error instanceof Refusal ? error.message : null;
      this.isComplete = false;
    }
    this.isLoading = false;
    if (view === this.view) this.redraw();
    else await this.load();
  }

  take(answer, start) {
    const kept = this.isComplete ? this.points.filter((point) => point.time >= start && point.time < answer.since) : [];
    this.points = [...kept, ...asRows(answer.points)];
    this.labResults = answer.lab_results;
    this.step = answer.step;
    this.note = answer.note;
    this.isComplete = !answer.note;
    this.loadedUntil = this.stop;
  }

  firstNewTime() {
    if (!this.isComplete) return 0;
    if (this.end !== null) return this.end;
    const lastTimeOf = (column) => this.points.findLast((point) => point[column] !== null)?.time ?? this.loadedUntil;
    const oldest = this.loadedUntil - ANALYSER_DELAY;
    return Math.max(Math.min(lastTimeOf("quality"), lastTimeOf("analyser_max")), oldest);
  }

  // Gives a moment at which an estimate with a value was current, as early in the trend as there is one.
  firstValueTime() {
    const hasValue = (point) => point.max !== null && point.quality < QUALITIES.indexOf("bad");
    const first = this.isComplete && this.points.find(hasValue);
    return first ? Math.ceil(first.time - this.lead) : null;
  }

  press(data) {
    if (data.span) span = Number(data.span);
    if (data.move) this.end = this.stop + (Number(data.move) * span) / 2;
    if (data.move === "0" || this.end >= this.now) this.end = null;
    this.cursor = null;
    this.reload();
    this.redraw();
    this.load();
  }

  point(event) {
    const drawing = event.target.closest(".chart");
    const cursor = drawing && timeAt(drawing, event.clientX);
    if (cursor === this.cursor) return;
    this.cursor = cursor;
    this.redraw();
  }

  readout(unit) {
    if (this.cursor === null) return "Point at the trend, or touch it, to read its values.";
    const point = this.points.findLast((entry) => entry.time <= this.cursor && entry.quality !== null);
    if (!point || this.cursor > Math.max(point.until, point.time + this.step)) return `${moment(this.cursor)}: no estimate`;
    const shown = (value) => within(value, point.high - point.low);
    const values = [...new Set([shown(point.min), shown(point.max)])].join(" to ");
    const parts = [point.max === null ? "no value" : `${values} ${unit}`.trim()];
    parts.push(`${point.min === point.max || !point.quality ? "" : "at worst "}${QUALITIES[point.quality]}`);
    if (point.analyser_max !== null) parts.push(`analyser ${number(point.analyser_max)}`);
    return `${moment(point.time)}: ${parts.join(", ")}`;
  }

  controls() {
    const spanButton = (length) => html("button", { "data-span": length, "aria-pressed": length === span }, duration(length));
    const disabled = this.end === null ? "" : null;
    return html(
      "div",
      { class: "controls" },
      html("p", { class: "buttons spans" }, SPANS.map(spanButton)),
      html(
        "p",
        { class: "buttons" },
        html("button", { "data-move": -1 }, "‹ Earlier"),
        html("button", { "data-move": 1, disabled }, "Later ›"),
        html("button", { "data-move": 0, disabled }, "Now"),
      ),
    );
  }

  card(sensor, estimate) {
    const forecast = this.end === null && estimate?.forecast ? [estimate, ...estimate.forecast] : [];
    const content = {
      start: this.stop - span,
      stop: this.stop,
      step: this.step,
      points: this.points,
      labResults: this.labResults,
      forecast: forecast.map((point) => ({ ...point, time: Date.parse(point.for_time ?? point.time) })),
      limit: sensor.limit,
      cursor: this.cursor,
    };
    return html(
      "section",
      { class: "card", id: "trend" },
      this.controls(),
      chart(content, document.querySelector(".chart")?.clientWidth),
      html("p", { class: "quiet readout" }, this.readout(sensor.unit)),
      legend(content),
      this.end !== null && html("p", { class: "flag" }, `This is the past, until ${moment(this.end)}.`),
      this.note && html("p", { class: "flag" }, this.note),
      !sensor.is_recording && quiet("Only the newest estimates are kept. For weeks of them, add [recorder] to the config."),
    );
  }
}
