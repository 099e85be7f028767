// Numbers, times and states, as a person reads them. Times are in the browser's time zone.

import { html } from "./dom.js";

export const SECOND = 1000;
export const MINUTE = 60 * SECOND;
export const HOUR = 60 * MINUTE;
export const DAY = 24 * HOUR;

// Each state has a sign and a word, so that none is told by its colour alone.
const STATES = {
  good: "✓ Good estimate",
  uncertain: "▲ Uncertain estimate",
  bad: "✕ Bad estimate",
  stale: "✕ Out of date",
  waiting: "… Starting",
  normal: "Inside the limit",
  pre_alarm: "▲ Pre-alarm",
  alarm: "■ ALARM",
  unknown: "? Limit not judged",
};

export function badge(state, text = STATES[state]) {
  return html("span", { class: `badge ${state}` }, text);
}

// Four digits, or more where a large number would otherwise lose its units.
export function number(value) {
  if (value === null || value === undefined) return "–";
  return Math.abs(value) >= 1000 && Math.abs(value) < 1e9 ? value.toFixed(0) : String(Number(value.toPrecision(4)));
}

// Shows two digits of the interval's width, so that the last digit of a value means something.
export function within(value, width) {
  if (value === null || !(width > 1e-9)) return number(value);
  const text = value.toFixed(Math.max(0, 1 - Math.floor(Math.log10(width))));
  return Number(text) === 0 ? text.replace("-", "") : text;
}

export const signed = (value) => (value > 0 ? "+" : "") + number(value);
export const percent = (share) => (share === null ? "–" : `${Math.round(100 * share)}%`);
export const sentence = (text) => text.charAt(0).toUpperCase() + text.slice(1);

export function duration(length) {
  for (const [size, unit] of [[DAY, "d"], [HOUR, "h"], [MINUTE, "min"]]) {
    if (length >= size && length % size === 0) return `${length / size} ${unit}`;
  }
  return `${number(length / SECOND)} s`;
}

const TIME = new Intl.DateTimeFormat(undefined, { timeStyle: "medium", hourCycle: "h23" });
const SHORT_TIME = new Intl.DateTimeFormat(undefined, { timeStyle: "short", hourCycle: "h23" });
const DATE = new Intl.DateTimeFormat(undefined, { day: "numeric", month: "short" });

export const clock = (time) => TIME.format(new Date(time));
export const shortClock = (time) => SHORT_TIME.format(new Date(time));
export const date = (time) => DATE.format(new Date(time));
export const moment = (time) => `${date(time)} ${clock(time)}`;
export const utcOffset = (time) => -new Date(time).getTimezoneOffset() * MINUTE;

// The gateway words its times in UTC, and the page shows every time in the local zone.
// A name may only look like a time, and then stays as it is.
export function withLocalTimes(text) {
  return text.replace(/\d{4}-\d\d-\d\dT[\d:.]+Z/g, (time) => (Number.isNaN(Date.parse(time)) ? time : moment(time)));
}

// The gateway's sentences put a command between backquotes.
export function withCommands(text) {
  return text.split("`").map((part, place) => (place % 2 ? html("code", {}, part) : part));
}
