// Keeps the form in the browser's storage, and sets the user's own work aside for an example.
//
// A tab keeps its own form in its session's storage. All tabs share the local storage, where the
// form that was edited last is the current one, and the others are set aside.

import { byId } from "./dom.js";
import { showUsedFields } from "./fields.js";
import { chosenList, setList } from "./list.js";

const STORED = "logitsmith-playground";
const MOST_ASIDE = 20;
const inputs = [...byId("form").elements].filter(
  (input) => input.matches("input, textarea, select") && !["key", "file"].includes(input.id),
);
const property = (input) => (input.type === "checkbox" ? "checked" : "value");
const blank = new Map(inputs.map((input) => [input, input[property(input)]]));

let isOwn = false; // whether the form holds anything that the user typed
let aside = []; // other forms that do, the latest last
let revision = Math.random(); // of the form as this tab last stored it, which its next edit replaces

export function restore(firstExample) {
  const ofTab = read("sessionStorage");
  const stored = ofTab ?? read("localStorage");
  if (ofTab) revision = ofTab.current.revision;
  if (stored) show(stored.current, stored.isOwn);
  else show({ fields: firstExample }, false);
  takeInOtherTabs();
  aside = without(current());
  byId("back").hidden = !aside.length;
  if (!ofTab) write("sessionStorage", { current: current(), isOwn });
}

export function edited() {
  takeInOtherTabs();
  isOwn = true;
  store();
}

export function showExample(fields) {
  takeInOtherTabs();
  if (isOwn) aside = [...without(current()), current()];
  show({ fields }, false);
  store();
}

/** An example that was edited goes to the end of the line, so that it too can be reached again. */
export function goBack() {
  takeInOtherTabs();
  aside = without(current());
  const work = aside.pop() ?? current();
  if (isOwn) aside.unshift(current());
  show(work, true);
  store();
}

function current() {
  const fields = Object.fromEntries(inputs.map((input) => [input.id, input[property(input)]]));
  return { fields, list: chosenList(), revision };
}

/** Returns the forms that are set aside, but for those that hold the same as this one. */
function without(work) {
  const content = ({ fields, list }) =>
    JSON.stringify([inputs.map((input) => fields[input.id] ?? blank.get(input)), list?.name]);
  return aside.filter((other) => content(other) !== content(work));
}

function show({ fields, list = null }, own) {
  const key = byId("key").value;
  byId("form").reset();
  byId("key").value = key;
  for (const input of inputs.filter(({ id }) => id in fields)) input[property(input)] = fields[input.id];
  showUsedFields();
  isOwn = own;
  setList(list);
}

function takeInOtherTabs() {
  const shared = read("localStorage");
  if (!shared) return;
  const works = shared.isOwn ? [...shared.aside, shared.current] : shared.aside;
  aside = works.filter((work) => work.revision !== revision);
}

function store() {
  revision = Math.random();
  aside = aside.slice(-MOST_ASIDE);
  write("sessionStorage", { current: current(), isOwn });
  write("localStorage", { current: current(), isOwn, aside });
  byId("back").hidden = !aside.length;
}

function read(storage) {
  try {
    const stored = JSON.parse(window[storage].getItem(STORED));
    return stored.current.fields ? stored : null;
  } catch {
    return null; // nothing is stored, or the browser forbids storage
  }
}

/** A storage holds a few megabytes. Past that, a list keeps only its name. */
function write(storage, content) {
  const withoutLists = (name, value) => (name === "data" ? undefined : value);
  for (const replacer of [undefined, withoutLists]) {
    try {
      window[storage].setItem(STORED, JSON.stringify(content, replacer));
      return;
    } catch {
      // Too large, or the browser forbids storage.
    }
  }
}
