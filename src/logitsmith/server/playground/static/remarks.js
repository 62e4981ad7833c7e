// Errors and warnings, beside the field that they concern and in the form's own words.

import { byId, element } from "./dom.js";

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
  masked: "Mask",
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
  holder.hidden = false;
  holder.open = true;
  if (kind !== "error") return;
  if (input.id !== "run") {
    input.setAttribute("aria-invalid", "true");
    input.focus({ preventScroll: true });
  }
  holder.scrollIntoView({ block: input.id === "run" ? "nearest" : "center" });
}

export function clearRemarks() {
  for (const note of document.querySelectorAll(".remark")) note.remove();
  for (const input of document.querySelectorAll("[aria-invalid]")) input.removeAttribute("aria-invalid");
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
  return place + rest.replace(/\b([Rr]aise|[Ll]ower) max_tokens\b/g, "$1 Tokens");
}
