// What has moved the estimate since the start of the trend.

import { LONG_TIMEOUT, Refusal, get } from "./api.js";
import { card, html, quiet, svg, table, whole } from "./dom.js";
import { MINUTE, SECOND, moment, sentence, withLocalTimes, within } from "./words.js";

const ASK_EVERY = MINUTE; // Each answer makes the gateway write its recording and run its model.
const RETRY_AFTER = 10 * SECOND;
const HALF_BAR = 45;
const PART_NAMES = { correction: "Correction by references", model: "Change of model", rest: "Not shown by the recorded tags" };

function bar(share) {
  const length = Math.max(Math.abs(share) * HALF_BAR, 1);
  return svg(
    "svg",
    { class: "bar", width: 2 * HALF_BAR, height: 14, "aria-hidden": true },
    svg("line", { class: "cursor", x1: HALF_BAR, x2: HALF_BAR, y1: 0, y2: 14 }),
    svg("rect", { class: "marker", x: share < 0 ? HALF_BAR - length : HALF_BAR, y: 3, width: length, height: 8 }),
  );
}

export class Why {
  constructor(sensor, redraw) {
    this.sensor = sensor;
    this.redraw = redraw;
    this.explanation = null;
    this.message = "Waiting for estimates to compare.";
    this.view = null;
    this.dueAt = 0;
  }

  async follow(sensor, trend) {
    const since = trend.firstValueTime();
    if (!sensor.is_recording) this.message = "This needs [recorder] in the gateway's config.";
    if (!sensor.is_recording || since === null || (this.view === trend.view && Date.now() < this.dueAt)) return;
    this.view = trend.view;
    this.dueAt = Date.now() + ASK_EVERY;
    try {
      this.explanation = (await get("why", { sensor: this.sensor, since }, LONG_TIMEOUT)).why;
    } catch (error) {
      this.explanation = null;
      this.message = error instanceof Refusal ? withLocalTimes(sentence(error.message)) : "The gateway did not answer.";
    }
    if (!Number.isFinite(this.explanation?.change)) this.dueAt = Date.now() + RETRY_AFTER;
    this.redraw();
  }

  card({ unit }) {
    if (!this.explanation) return card("Why it moved", quiet(this.message));
    const { before, now, change, parts } = this.explanation;
    if (change === null) return card("Why it moved", quiet("A bad estimate has no value, so there is no change to explain."));
    const largest = Math.max(...parts.map((part) => Math.abs(part.change))) || 1;
    const shown = (value) => (value > 0 ? "+" : "") + within(value, largest / 10);
    const rows = parts.map((part) => [part.tag ?? PART_NAMES[part.kind], bar(part.change / largest), whole(shown(part.change))]);
    const summary = [`From ${moment(before.time)} to ${moment(now.time)}: `, html("strong", {}, `${shown(change)} ${unit}`)];
    return card("Why it moved", html("p", {}, summary), table(null, rows));
  }
}
