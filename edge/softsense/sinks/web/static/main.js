// Chooses the screen by the address, asks the gateway each second, and says so when it does not answer.

import { Refusal } from "./api.js";
import { openChange } from "./change.js";
import { card, show } from "./dom.js";
import { gatewayScreen } from "./gateway.js";
import { overviewScreen } from "./overview.js";
import { sensorScreen } from "./sensor.js";
import { SECOND, clock, moment } from "./words.js";

const ASK_EVERY = SECOND;
const MAX_SILENCE = 5 * SECOND; // Older news is not shown as live, as after a phone has slept.
// An estimate may be valid for less than the time between two questions. It then counts until the next answer is due.
const MIN_VALIDITY = 2.5 * SECOND;

const main = document.querySelector("main");
const element = (id) => document.getElementById(id);

let screen = null;
let answer = null;
let refusal = null;
let heard = null; // when the last answer came, by the gateway's clock and by this device's
let hasFailed = false;
let timer = null;

function chooseScreen() {
  const address = new URLSearchParams(location.hash.slice(1));
  if (address.has("sensor")) screen = sensorScreen(address.get("sensor"), draw);
  else screen = address.has("gateway") ? gatewayScreen : overviewScreen;
  element("to-sensors").setAttribute("aria-current", screen !== gatewayScreen);
  element("to-gateway").setAttribute("aria-current", screen === gatewayScreen);
  answer = null;
  refusal = null;
  main.replaceChildren();
  refresh();
}

async function refresh() {
  const asking = screen;
  let reply = null;
  let failure = null;
  try {
    reply = await asking.load();
  } catch (error) {
    failure = error;
  }
  if (asking !== screen) return;
  refusal = failure instanceof Refusal ? failure.message : null;
  hasFailed = failure !== null && !refusal;
  if (reply) {
    answer = reply;
    heard = { gateway: reply.now, device: Date.now() };
    screen.follow?.(reply);
  }
  clearTimeout(timer);
  if (!document.hidden) timer = setTimeout(refresh, ASK_EVERY);
  draw();
}

function draw() {
  const age = heard ? Math.abs(Date.now() - heard.device) : 0;
  const isLost = !refusal && (hasFailed || age > MAX_SILENCE);
  const since = heard ? ` since ${moment(heard.gateway)}` : "";
  const warning = `✕ No connection to the gateway${since}. Nothing below is live. Trying again…`;
  document.body.classList.toggle("lost", isLost);
  element("lost").hidden = !isLost;
  if (element("lost").textContent !== warning && isLost) element("lost").textContent = warning;
  element("clock").textContent = isLost ? "Not live" : heard && `Live ${clock(heard.gateway)}`;
  document.title = `${isLost ? "NO CONNECTION · " : ""}${answer?.gateway ?? "softsense"}`;
  if (refusal) {
    show(main, [card("This cannot be shown", refusal)]);
  } else if (answer) {
    element("gateway").textContent = answer.gateway;
    const current = (sensor) => (isLost || age > Math.max(sensor.valid_for_ms, MIN_VALIDITY) ? null : sensor.estimate);
    try {
      show(main, screen.draw(answer, { current, isLost }));
    } catch (error) {
      show(main, [card("This cannot be shown", String(error))]); // The old values must not stay, as if they were live.
      throw error;
    }
  }
}

main.addEventListener("click", (event) => {
  const button = event.target.closest("button");
  if (button?.dataset.change) openChange({ ...button.dataset }, answer, () => screen.reload?.());
  else if (button) screen.press(button.dataset);
});
for (const kind of ["pointermove", "pointerdown"]) main.addEventListener(kind, (event) => screen.point?.(event));
addEventListener("hashchange", chooseScreen);
addEventListener("resize", draw);
document.addEventListener("visibilitychange", () => document.hidden || refresh());
setInterval(draw, SECOND); // A value must expire even while a question hangs.
chooseScreen();
