// From the form to rules and a request. What cannot be read throws a `Problem`.

import { Problem } from "./api.js";
import { byId } from "./dom.js";
import { listedRules } from "./list.js";

const MOST_BIAS = 100;
const value = (id) => byId(id).value;
const lines = (id) => value(id).split("\n").map((line) => line.trim()).filter(Boolean);
const names = (id) => value(id).split(/[\s,]+/).filter(Boolean);

/** `origins` has, for each rule, the id of the input that it came from. */
export function readRules() {
  const regexes = value("regex").split("\n").filter((line) => line.trim()); // their spaces count
  const groups = {
    words: scoped(ban("words", lines("words").map(unquoted))),
    chars: scoped(ban("chars", value("chars").replaceAll(" ", ""))),
    classes: scoped(ban("classes", names("classes"))),
    regex: scoped(ban("regex", regexes)),
    biases: scoped(lines("biases").map(bias)),
    swaps: scoped(lines("swaps").map(swap)),
    masked: scoped(detection()),
    required: lines("required").map((line) => ({ action: "require", words: [unquoted(line)] })),
    counts: lines("counts").map(count),
    finish: byId("finish").checked ? [{ action: "finish" }] : [],
    json: jsonRules(),
    choose: listedRules(),
  };
  const origins = Object.entries(groups).flatMap(([field, rules]) => rules.map(() => field));
  return { rules: Object.values(groups).flat(1), origins };
}

export function readRequest() {
  const content = value("prompt");
  const isChat = !byId("raw").checked;
  if (isChat && !content.trim()) throw new Problem({ message: "Write a prompt first.", field: "prompt" });
  if (!content) throw new Problem({ message: "Write a text to continue.", field: "prompt" });
  const body = isChat ? { messages: [{ role: "user", content }] } : { prompt: content };
  for (const name of ["temperature", "max_tokens", "seed"]) {
    if (byId(name).validity.badInput) throw new Problem({ message: "This is not a number.", field: name });
    if (value(name) !== "") body[name] = Number(value(name));
  }
  if (!isChat && byId("allow-prompt").checked && names("masked").length) {
    const message = "Only a chat has a prompt to allow. Use the chat template, or list the exceptions.";
    throw new Problem({ message, field: "allow-prompt" });
  }
  if (byId("direct").checked && isChat) body.reasoning_effort = "none";
  const { rules, origins } = readRules();
  return { body: { ...body, ...tools(isChat), rules }, origins };
}

/** Warnings about what is probably a slip, which the server cannot tell from the rules. */
export function doubts() {
  const found = [];
  const chars = value("chars").replaceAll(" ", "");
  if (chars.includes(",") && /[^,]/.test(chars)) {
    found.push({ message: "This bans the comma too. Each character counts, so leave out separators.", field: "chars" });
  }
  for (const field of ["words", "required"]) {
    const crowded = lines(field).find((line) => /["”'’][,;]?\s+["“'‘]|["”][,;]["“]/.test(line));
    if (crowded) found.push({ message: `${crowded} is read as one phrase. Give each its own line.`, field });
  }
  return found;
}

const ban = (selector, entries) => (entries.length ? [{ action: "ban", [selector]: entries }] : []);

/** Quotes round a whole entry only mark it off, as they do in a list file. */
function unquoted(text) {
  const quoted = text.match(/^(?:"([^"]*)"|“([^“”]*)”|'([^']*)'|‘([^‘’]*)’|`([^`]*)`)$/);
  return quoted ? quoted.slice(1).join("") : text;
}

function scoped(rules) {
  return value("scope") ? rules.map((rule) => ({ ...rule, scope: [value("scope")] })) : rules;
}

function detection() {
  if (!names("masked").length) return [];
  const rule = { action: value("on-detect"), detect: names("masked") };
  if (rule.action === "replace") rule.value = "[removed]";
  if (lines("allow").length) rule.allow = lines("allow").map(unquoted);
  if (byId("allow-prompt").checked) rule.allow_from = ["user"];
  return [rule];
}

function bias(line) {
  const [, text, number] = line.match(/^(.*\S)\s*=\s*([-+−]?(?:\d+[.,]?\d*|\.\d+))$/) ?? [];
  if (!text) {
    throw new Problem({ message: `Write “${line}” as word = value.`, field: "biases" });
  }
  const value = Number(number.replace("−", "-").replace(",", "."));
  if (Math.abs(value) > MOST_BIAS) {
    throw new Problem({ message: `In “${line}”, the value must be from −100 to 100.`, field: "biases" });
  }
  const words = [unquoted(text)];
  return value === -MOST_BIAS ? { action: "ban", words } : { action: "add", value, words };
}

function swap(line) {
  const [, old, value] = line.match(/^([^=]+?)\s*(?:=+>?|-+>|→)\s*(.*)$/) ?? [];
  if (!old) throw new Problem({ message: `Write “${line}” as old = new.`, field: "swaps" });
  return { action: "replace", words: [unquoted(old)], value: unquoted(value) };
}

const BOUNDS = [
  [/^(?:at most|max(?:imum)?|no more than|up to) (\d+)$/, (most) => ({ max: most })],
  [/^(?:under|fewer than|less than) (\d+)$/, (limit) => ({ max: limit - 1 })],
  [/^(?:at least|min(?:imum)?|no fewer than|no less than) (\d+)$/, (least) => ({ min: least })],
  [/^(?:over|more than) (\d+)$/, (limit) => ({ min: limit + 1 })],
  [/^(\d+) ?(?:to|-|–) ?(\d+)$/, (least, most) => ({ min: least, max: most })],
  [/^(?:exactly )?(\d+)$/, (number) => ({ min: number, max: number })],
];

function count(line) {
  const plain = line.toLowerCase().replace(/(?<=\d),(?=\d{3}\b)/g, "");
  const [, amount = "", unit, per] = plain.match(/^(.*\d) (\w+?)s?(?: (?:per|in each) (\w+))?$/) ?? [];
  const [pattern, bounds] = BOUNDS.find(([pattern]) => pattern.test(amount)) ?? [];
  if (!pattern) {
    const examples = "“at most 60 words”, “3 to 5 bullets” or “at most 20 words per sentence”";
    throw new Problem({ message: `Write “${line}” as in ${examples}.`, field: "counts" });
  }
  const rule = { action: "count", unit: `${unit}s`, ...bounds(...amount.match(pattern).slice(1).map(Number)) };
  return per ? { ...rule, per } : rule;
}

function tools(isChat) {
  const given = [parsed("tools")].flat(1);
  const mustCall = byId("must-call").checked;
  if (!given.length && !mustCall) return {};
  if (!given.length) throw new Problem({ message: "Give the tool that the reply must call.", field: "tools" });
  if (!isChat) throw new Problem({ message: "Tools need the chat template. Remove them, or use it.", field: "tools" });
  return mustCall ? { tools: given, tool_choice: "required", parallel_tool_calls: false } : { tools: given };
}

function jsonRules() {
  const given = parsed("json");
  const isSaved = given?.rules && Object.keys(given).every((key) => ["version", "rules"].includes(key));
  return [isSaved ? given.rules : given].flat(1);
}

function parsed(field) {
  const text = value(field).trim() || "[]";
  let given;
  try {
    given = JSON.parse(text);
  } catch (error) {
    throw new Problem({ message: `This is not JSON: ${error.message}`, field });
  }
  // `JSON.parse` keeps only the last of two equal keys, so the text then has more than its parsed form.
  if (countKeys(text) > countKeys(JSON.stringify(given))) {
    throw new Problem({ message: "A key is there twice, and one would be lost. Merge the two.", field });
  }
  return given;
}

const countKeys = (json) => [...json.matchAll(/"(?:[^"\\]|\\.)*"\s*(:)?/g)].filter((found) => found[1]).length;
