// Errors and warnings, beside the field that they concern and in the form's own words.

import { byId, element } from "./dom.js";
import { setShown } from "./fields.js";

const RULE = /\brules\[(\d+)\]/;
const INPUT_OF_PARAM = {
  messages: "prompt",
  prompt: "prompt",
  temperature: "temperature",
  max_tokens: "max_tokens",
  seed: "seed",
  file: "choose",
  tools: "tools",
  tool_choice: "tools",
};
const NAME_OF_INPUT = {
  words: "Ban words",
  chars: "Ban characters",
  classes: "Ban classes",
  biases: "Biases",
  swaps: "Replace",
  masked: "Detectors",
  required: "Require words",
  counts: "Counts",
  finish: "Counts",
  regex: "Ban regexes",
  json: "More rules",
  choose: "List file",
};

/** `origins` has, for each of the request's rules, the id of the input that it came from. */
export function remark(kind, problem, origins = []) {
  const input = byId(inputOf(problem, origins));
  const holder = input.closest(".field");
  const text = worded(problem, origins);
  if ([...holder.querySelectorAll(".remark")].some((other) => other.textContent === text)) return;
  const note = element("p", `remark ${kind}`, text);
  note.setAttribute("role", kind === "error" ? "alert" : "status");
  holder.append(note);
  setShown(holder, true);
  if (kind !== "error") return;
  if (input.id !== "run") {
    input.setAttribute("aria-invalid", "true");
    if (!holder.contains(document.activeElement)) input.focus({ preventScroll: true });
  }
  holder.scrollIntoView({ block: input.id === "run" ? "nearest" : "center" });
}

/** Clears those of one field, or else of all. */
export function clearRemarks(within = document) {
  for (const note of within.querySelectorAll(".remark")) note.remove();
  for (const input of within.querySelectorAll("[aria-invalid]")) input.removeAttribute("aria-invalid");
}

/** Returns the field that a rule came from, or else the rule's own name. */
export function nameOfRule(name, origins) {
  return NAME_OF_INPUT[origins[name.match(RULE)?.[1]]] ?? name;
}

/** The message for a place away from the form, so it begins with its field's name. */
export function withField(problem, origins = []) {
  const name = NAME_OF_INPUT[inputOf(problem, origins)];
  return `${name ? `${name}: ` : ""}${worded(problem, origins)}`;
}

function inputOf({ param, field }, origins) {
  return field || origins[param?.match(RULE)?.[1]] || INPUT_OF_PARAM[param?.match(/^\w*/)[0]] || "run";
}

function worded({ message, param }, origins) {
  const number = param?.match(RULE)?.[1];
  const isNamed = number === undefined ? param in INPUT_OF_PARAM || param === "text" : number in origins;
  const rest = isNamed && message.startsWith(`${param}: `) ? message.slice(`${param}: `.length) : message;
  const own = origins.filter((origin) => origin === "json").length > 1 && origins[number] === "json";
  const place = own ? `Rule ${number - origins.indexOf("json") + 1}: ` : "";
  const named = rest.replace(new RegExp(RULE, "g"), (name) => nameOfRule(name, origins));
  return place + named.replace(/\b([Rr]aise|[Ll]ower) max_tokens\b/g, "$1 Tokens");
}
