// Keeps the form in the browser's storage, and sets the user's own work aside for an example.
//
// A tab keeps the form that it shows in its session's storage, and in the local storage, which all
// tabs share. There each form has an item of its own: tabs see each other's writes late, so an item
// that two of them changed would lose what one wrote.

import { byId } from "./dom.js";
import { showUsedFields } from "./fields.js";
import { chosenList, setList } from "./list.js";

const STORED = "logitsmith-playground";
const FORM = `${STORED}/`; // and a revision
const MOST_ASIDE = 20;
const inputs = [...byId("form").elements].filter(
  (input) => input.matches("input, textarea, select") && !["key", "file"].includes(input.id),
);
const property = (input) => (input.type === "checkbox" ? "checked" : "value");
const blank = new Map(inputs.map((input) => [input, input[property(input)]]));

let isOwn = false; // whether the form holds anything that the user typed
let revision = null; // of the stored form that the next edit replaces: the time when it was stored
let shownAt = Infinity; // the revision before which going back looks
const writtenHere = new Set(); // revisions; an edit replaces no form that another tab may be showing
const inMemory = new Map(); // by their revisions, the forms that the storage would not take
let parsed = new Map(); // the stored forms, by their items' names

addEventListener("storage", ({ key }) => parsed.delete(key)); // another tab has written it

export function restore(firstExample) {
  migrate();
  const ofTab = read("sessionStorage", STORED);
  show(ofTab?.fields ? ofTab : (storedForms().at(-1) ?? { fields: firstExample, isOwn: false }));
  revision = ofTab?.revision ?? null;
  if (revision !== null) writtenHere.add(revision);
  keepInTab();
}

export function edited() {
  isOwn = true;
  store();
}

export function showExample(fields) {
  leave();
  show({ fields, isOwn: false });
  store();
}

/** Goes from the latest form to the earliest, and then round again. */
export function goBack() {
  const forms = formsAside();
  const work = forms.findLast((form) => form.revision < shownAt) ?? forms.at(-1);
  if (work) {
    leave();
    show(work);
    if (writtenHere.has(work.revision)) revision = work.revision;
    shownAt = work.revision;
  }
  keepInTab();
}

/** Sets the user's own form aside. It is stored again, since a copy of this tab may have replaced it. */
function leave() {
  if (!isOwn) remove(revision);
  else if (revision !== null) keep(current());
  revision = null;
}

function current() {
  const fields = Object.fromEntries(inputs.map((input) => [input.id, input[property(input)]]));
  return { fields, list: chosenList(), isOwn, revision };
}

/** Returns the user's own forms, the latest last, but for those that hold what this tab shows. */
function formsAside() {
  const content = ({ fields, list }) =>
    JSON.stringify([inputs.map((input) => fields[input.id] ?? blank.get(input)), list?.name]);
  const shown = content(current());
  return storedForms().filter((form) => form.isOwn && content(form) !== shown);
}

function show({ fields, list = null, isOwn: own }) {
  const key = byId("key").value;
  byId("form").reset();
  byId("key").value = key;
  for (const input of inputs.filter(({ id }) => id in fields)) input[property(input)] = fields[input.id];
  showUsedFields();
  isOwn = own;
  setList(list);
}

function store() {
  remove(revision);
  const forms = storedForms();
  const kept = forms.filter((form) => form.isOwn).slice(-MOST_ASIDE);
  for (const form of forms.filter((form) => !kept.includes(form))) remove(form.revision);
  revision = Math.max(Date.now(), forms.at(-1)?.revision ?? 0) + Math.random(); // no two are equal
  shownAt = Infinity;
  writtenHere.add(revision);
  keep(current());
  keepInTab();
}

/** Typed text comes before the other forms' lists, which their files can give again. */
function keep(form) {
  if (write("localStorage", FORM + form.revision, form)) return;
  for (const other of storedForms().filter(({ list }) => list?.data)) {
    write("localStorage", FORM + other.revision, { ...other, list: { ...other.list, data: undefined } });
  }
  if (!write("localStorage", FORM + form.revision, form)) inMemory.set(form.revision, form);
}

function keepInTab() {
  write("sessionStorage", STORED, current());
  byId("back").hidden = !formsAside().length;
}

/** An earlier version kept all forms in one item. */
function migrate() {
  const old = read("localStorage", STORED);
  if (!old?.current) return;
  const forms = old.aside.map((form) => ({ ...form, isOwn: true }));
  forms.push({ ...old.current, isOwn: old.isOwn });
  localStorage.removeItem(STORED); // first, since there may not be room for both
  forms.forEach((form, revision) => keep({ ...form, revision }));
}

/** Each item is parsed once, since this runs at every keystroke and a list can take megabytes. */
function storedForms() {
  const names = (attempt(() => Object.keys(localStorage)) ?? []).filter((name) => name.startsWith(FORM));
  parsed = new Map(names.map((name) => [name, parsed.get(name) ?? read("localStorage", name)]));
  const forms = [...parsed.values(), ...inMemory.values()];
  return forms.filter((form) => form?.fields).sort((one, other) => one.revision - other.revision);
}

function remove(revision) {
  inMemory.delete(revision);
  attempt(() => localStorage.removeItem(FORM + revision));
}

function read(storage, name) {
  return attempt(() => JSON.parse(window[storage].getItem(name)));
}

/** A storage holds a few megabytes. Past that, a list keeps only its name. Returns whether it fit. */
function write(storage, name, form) {
  parsed.delete(name);
  const withoutLists = (key, value) => (key === "data" ? undefined : value);
  return [undefined, withoutLists].some((replacer) =>
    attempt(() => {
      window[storage].setItem(name, JSON.stringify(form, replacer));
      return true;
    }),
  );
}

/** Returns null if the storage is full, the item is damaged, or the browser forbids storage. */
function attempt(useStorage) {
  try {
    return useStorage();
  } catch {
    return null;
  }
}
