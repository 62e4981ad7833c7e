// The chosen list file. Its bytes are taken at once, and the server reads them as rules.

import { Problem, call } from "./api.js";
import { byId } from "./dom.js";

let chosen = null; // { name, data }, where data is the bytes in base64, or absent if they are lost
let reading = null; // a promise of the server's reading of it
let rules = [];
let fault = null; // why there are no rules for it yet

export const chosenList = () => chosen;

/** Throws for as long as the chosen file is unread, so that it is never left out quietly. */
export function listedRules() {
  if (fault) throw fault;
  return rules;
}

export async function chooseFiles([file, another]) {
  const name = another ? `${file.name}, ${another.name}…` : file.name;
  if (name !== chosen?.name) byId("format").value = "";
  if (another) return setList({ name, why: "One list at a time. Merge the files, or drop one." });
  const data = await inBase64(file).catch(() => undefined);
  setList(data === undefined ? { name, why: "It cannot be read. Is it a folder?" } : { name, data });
}

export function setList(list) {
  chosen = list;
  reading = null;
  rules = [];
  fault = list && new Problem({ message: "It is still being read.", field: "choose" });
  byId("file-name").textContent = list?.name ?? "";
  byId("forget").hidden = byId("format").hidden = !list;
}

/** Returns the server's summary of the file and its warnings, or null if there is nothing to say. */
export async function readList() {
  if (!chosen) return null;
  const mine = (reading ??= send(chosen));
  try {
    const result = await mine;
    if (mine !== reading) return null;
    [rules, fault] = [result.rules, null];
    return result;
  } catch (error) {
    if (mine !== reading) return null;
    reading = null;
    throw (fault = Object.assign(error, { field: error.field ?? "choose" }));
  }
}

async function send({ name, data, why = "It was too large to keep. Choose it again." }) {
  if (data === undefined) throw new Problem({ message: why });
  const query = new URLSearchParams({ name, format: byId("format").value });
  const bytes = Uint8Array.from(atob(data), (character) => character.charCodeAt(0));
  return (await call(`playground/list?${query}`, new Blob([bytes]))).json();
}

function inBase64(file) {
  const reader = new FileReader();
  reader.readAsDataURL(file);
  return new Promise((resolve, reject) => {
    reader.onload = () => resolve(reader.result.split("base64,")[1] ?? "");
    reader.onerror = reject;
  });
}
