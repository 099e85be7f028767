// The dialog in which a person enters or retracts a lab result, or accepts a step.

import { Refusal, post } from "./api.js";
import { MINUTE, moment, number, sentence, utcOffset, withLocalTimes } from "./words.js";

const dialog = document.querySelector("dialog");
const form = dialog.querySelector("form");
const fields = form.elements;
const element = (id) => document.getElementById(id);

const CHANGES = {
  lab: {
    title: () => "Enter a lab result",
    help: () => "Give the time at which the sample was taken, by this device's time zone. A second result for the same time replaces the first.",
    content: () => ({ value: fields.value.valueAsNumber, time: new Date(fields.time.value).toISOString() }),
  },
  retract: {
    title: (data) => `Retract the result ${number(Number(data.value))}`,
    help: (data) => `The sensor will forget the sample of ${moment(Number(data.time))}.`,
    content: (data) => ({ time: new Date(Number(data.time)).toISOString() }),
  },
  accept: {
    title: (data) => `Accept the step of ${data.tag}`,
    help: () => "Check the instrument first. Accept the step only if it is real.",
    content: (data) => ({ tag: data.tag }),
  },
};

const localTime = (time) => new Date(time + utcOffset(time)).toISOString().slice(0, "2027-01-05T08:00:00".length);

function showFields({ lab, person }) {
  element("lab-fields").hidden = !lab;
  element("lab-fields").disabled = !lab;
  for (const id of ["person-fields", "send", "change-help"]) element(id).hidden = !person;
}

export function openChange(data, sensor, onDone) {
  const change = CHANGES[data.change];
  element("change-title").textContent = `${sensor.name}: ${change.title(data)}`;
  element("change-help").textContent = change.help(data);
  element("change-answer").textContent = "";
  element("value-label").textContent = sensor.unit ? `Result, in ${sensor.unit}` : "Result";
  fields.value.value = "";
  fields.time.value = ""; // It has no default, since a sample is hardly ever from this moment.
  fields.time.max = localTime(sensor.now + MINUTE);
  showFields({ lab: data.change === "lab", person: true });

  form.onsubmit = async (event) => {
    event.preventDefault();
    const person = { by: fields.by.value, password: fields.password.value };
    element("send").disabled = true;
    let text;
    try {
      text = (await post(data.change, { sensor: sensor.name, ...person, ...change.content(data) })).message;
      showFields({ lab: false, person: false });
    } catch (error) {
      text = error instanceof Refusal ? `✕ ${sentence(error.message)}` : "✕ The gateway did not answer. Look at the events before you send this again.";
    }
    element("change-answer").textContent = withLocalTimes(text);
    element("send").disabled = false;
    onDone();
  };
  dialog.showModal();
}

element("close").addEventListener("click", () => dialog.close());
dialog.addEventListener("close", () => (fields.password.value = ""));
