// From the form to a request, and from the server's remarks back to their fields.

import { Problem } from "./api.js";
import { byId, element } from "./dom.js";

const value = (id) => byId(id).value;
const lines = (id) => value(id).split("\n").map((line) => line.trim()).filter(Boolean);

/** `origins` has, for each rule, the id of the input that it came from. */
export function readForm(listedRules) {
  const groups = {
    words: ban("words", lines("words")),
    chars: ban("chars", value("chars").replaceAll(" ", "")),
    classes: ban("classes", value("classes").split(/[\s,]+/).filter(Boolean)),
    biases: lines("biases").map(bias),
    json: jsonRules(),
    file: listedRules,
  };
  const content = value("prompt");
  const body = byId("raw").checked ? { prompt: content } : { messages: [{ role: "user", content }] };
  for (const name of ["temperature", "max_tokens", "seed"]) {
    if (value(name) !== "") body[name] = Number(value(name));
  }
  if (byId("direct").checked && !byId("raw").checked) body.reasoning_effort = "none";
  body.rules = Object.values(groups).flat(1);
  const origins = Object.entries(groups).flatMap(([field, rules]) => rules.map(() => field));
  return { body, origins };
}

const ban = (selector, entries) => (entries.length ? [{ action: "ban", [selector]: entries }] : []);

function bias(line) {
  const [, text, number] = line.match(/^(.*\S)\s*=\s*([-+−]?(?:\d+[.,]?\d*|\.\d+))$/) ?? [];
  if (!text) {
    throw new Problem({ message: `Write “${line}” as word = value.`, field: "biases" });
  }
  const value = Number(number.replace("−", "-").replace(",", "."));
  return value === -100 ? { action: "ban", words: [text] } : { action: "add", value, words: [text] };
}

function jsonRules() {
  let given;
  try {
    given = JSON.parse(value("json").trim() || "[]");
  } catch (error) {
    throw new Problem({ message: `This is not JSON: ${error.message}`, field: "json" });
  }
  if (hasRepeatedKey(value("json"))) {
    throw new Problem({ message: "A key is there twice, and one would be lost. Merge the two.", field: "json" });
  }
  const isSaved = given?.rules && Object.keys(given).every((key) => ["version", "rules"].includes(key));
  return [isSaved ? given.rules : given].flat(1);
}

/** `JSON.parse` keeps only the last, so a text then has more keys than its parsed form. */
function hasRepeatedKey(json) {
  const keys = (text) => [...text.matchAll(/"(?:[^"\\]|\\.)*"\s*(:)?/g)].filter((found) => found[1]).length;
  return keys(json) > keys(JSON.stringify(JSON.parse(json.trim() || "[]")));
}

export function remark(kind, { message, param, field }, fields = []) {
  const rule = param?.match(/^rules\[(\d+)\]/);
  const own = ["temperature", "max_tokens", "seed", "prompt", "file"].includes(param) && param;
  const input = byId(field || (rule && fields[rule[1]]) || own || (param === "messages" ? "prompt" : "run"));
  const holder = input.closest(".field");
  const text = input.id === "run" ? message : message.replace(`${param}: `, "");
  if ([...holder.querySelectorAll(".remark")].some((other) => other.textContent === text)) return;
  const note = element("p", `remark ${kind}`, text);
  note.setAttribute("role", kind === "error" ? "alert" : "status");
  holder.append(note);
  holder.hidden = false;
  holder.open = true;
  if (kind === "error" && input.id !== "run") {
    input.setAttribute("aria-invalid", "true");
    input.focus();
  }
}

export function clearRemarks() {
  for (const note of document.querySelectorAll(".remark")) note.remove();
  for (const input of document.querySelectorAll("[aria-invalid]")) input.removeAttribute("aria-invalid");
}
