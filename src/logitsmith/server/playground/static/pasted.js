// Tries the form's rules on a pasted text.

import { call } from "./api.js";
import { afterPause, byId, element, signed } from "./dom.js";
import { readRules } from "./form.js";
import { withField } from "./remarks.js";

const UNCHECKED = "Positive biases, rules on tokens and the server's own rules are not checked here.";

export const judgeSoon = afterPause(judge);

async function judge(signal) {
  const text = byId("pasted").value;
  if (!text) return byId("matches").replaceChildren();
  let origins = [];
  try {
    const form = readRules();
    origins = form.origins;
    const body = { text, rules: form.rules, prompt: byId("prompt").value };
    const found = await (await call("playground/violations", body, signal)).json();
    byId("matches").replaceChildren(...shown([...text], found)); // the server counts code points
  } catch (error) {
    if (!signal.aborted) byId("matches").replaceChildren(element("p", "error", withField(error, origins)));
  }
}

function shown(characters, { violations, count: total }) {
  const missing = violations.filter(({ start, end }) => start === end);
  const spans = violations.filter(({ start, end }) => start < end);
  const matches = (total - missing.length).toLocaleString("en");
  const cut = total > violations.length ? `, of which the first ${violations.length.toLocaleString("en")} are marked` : "";
  return [
    element("p", "summary", `${matches} ${matches === "1" ? "match" : "matches"}${cut}.`),
    ...missing.map(({ entry }) => element("p", "warning", lacking(entry))),
    spans.length ? element("p", "judged", ...marked(characters, spans)) : "",
    element("p", "note", UNCHECKED),
  ];
}

const lacking = (entry) => (/^at least \d/.test(entry) ? `It needs ${entry}.` : `The required “${entry}” is missing.`);

/** Where matches overlap, the later one marks only what is left of it. */
function* marked(characters, spans) {
  let done = 0;
  const upTo = (end) => characters.slice(done, (done = Math.max(done, end))).join("");
  for (const { start, end, entry, replacement, keep } of spans) {
    yield upTo(start);
    yield element("mark", keep ? "soft" : "", upTo(end));
    const label = keep ? `${entry} = ${signed(Math.log(keep))}` : entry;
    yield element("small", "cause", replacement === null ? label : `→ “${replacement}”`);
  }
  yield upTo(characters.length);
}
