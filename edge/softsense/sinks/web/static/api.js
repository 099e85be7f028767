// Asks the gateway. A refusal has the gateway's own words, and any other error means that it was not reached.

const USUAL_TIMEOUT = 4000; // ms; a gateway that is silent for this long counts as lost
export const LONG_TIMEOUT = 30000; // for what has to wait for the gateway's disk

export class Refusal extends Error {}

async function ask(path, options, timeout) {
  const response = await fetch(`api/${path}`, { ...options, signal: AbortSignal.timeout(timeout) });
  const answer = await response.json();
  if (!response.ok) throw new Refusal(answer.error);
  return answer;
}

export function get(path, query = {}, timeout = USUAL_TIMEOUT) {
  return ask(`${path}?${new URLSearchParams(query)}`, {}, timeout);
}

export function post(path, change) {
  const options = { method: "POST", headers: { "Content-Type": "application/json" }, body: JSON.stringify(change) };
  return ask(path, options, LONG_TIMEOUT);
}
