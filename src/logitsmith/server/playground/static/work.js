// Keeps the form in the browser's storage, and sets the user's own work aside for an example.

import { byId } from "./dom.js";
import { chosenList, setList } from "./list.js";

const STORED = "logitsmith-playground";
const MOST_ASIDE = 20;
const inputs = [...byId("form").elements].filter(
  (input) => input.matches("input, textarea, select") && !["key", "file"].includes(input.id),
);
const property = (input) => (input.type === "checkbox" ? "checked" : "value");

let isOwn = false; // whether the form holds anything that the user typed
let aside = []; // earlier forms that did, the latest last

export function restore(firstExample) {
  try {
    const stored = JSON.parse(localStorage.getItem(STORED));
    aside = stored.aside.filter((work) => work.fields);
    show(stored.current, stored.isOwn);
  } catch {
    show({ fields: firstExample }, false); // nothing is stored, or the browser forbids storage
  }
}

export function edited() {
  isOwn = true;
  store();
}

export function showExample(fields) {
  if (isOwn) aside = [...aside, current()].slice(-MOST_ASIDE);
  show({ fields }, false);
  store();
}

/** An example that was edited goes to the end of the line, so that it too can be reached again. */
export function goBack() {
  const work = aside.pop();
  if (isOwn) aside.unshift(current());
  show(work, true);
  store();
}

function current() {
  const fields = Object.fromEntries(inputs.map((input) => [input.id, input[property(input)]]));
  return { fields, list: chosenList() };
}

function show({ fields, list = null }, own) {
  const key = byId("key").value;
  byId("form").reset();
  byId("key").value = key;
  for (const input of inputs.filter(({ id }) => id in fields)) input[property(input)] = fields[input.id];
  byId("more").open = Boolean(fields.json);
  byId("offer").open = Boolean(fields.tools);
  byId("back").hidden = !aside.length;
  isOwn = own;
  setList(list);
}

/** Storage holds a few megabytes. Past that, a list keeps only its name. */
function store() {
  for (const without of [undefined, (name, value) => (name === "data" ? undefined : value)]) {
    try {
      return localStorage.setItem(STORED, JSON.stringify({ current: current(), isOwn, aside }, without));
    } catch {
      // Too large, or the browser forbids storage.
    }
  }
}
