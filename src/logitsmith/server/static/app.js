import { Problem, call, events } from "./api.js";
import { byId, element } from "./dom.js";
import { EXAMPLES } from "./examples.js";
import { clearRemarks, readForm, remark } from "./form.js";
import { Pane } from "./reply.js";
import { RULES_SHOWN, showSelected } from "./selected.js";
import { asCurl, asPython } from "./snippets.js";

const SNIPPET_SHOWN = 4000; // characters; Copy takes them all
const free = new Pane("free");
const ruled = new Pane("ruled");
let list = null; // a promise of the server's reading of the chosen file
let listedRules = [];
let running = new AbortController();
let snippet = "";
let drawnSeed; // of the last comparison, if its form gave none

async function compare() {
  running.abort();
  const run = (running = new AbortController());
  let fields = [];
  clearRemarks();
  for (const pane of [free, ruled]) pane.reset();
  byId("odds").replaceChildren();
  byId("stop").disabled = false;
  try {
    await showList();
    const { body, origins } = readForm(listedRules);
    fields = origins;
    if (!(body.seed >= 0)) body.seed = drawnSeed = Math.floor(Math.random() * 2 ** 31);
    showSnippet(body);
    byId("ruled").scrollIntoView({ block: "nearest" });
    await Promise.all([explain(body.rules, run.signal), showModel()]);
    await Promise.all([
      write(ruled, body, fields, run.signal),
      write(free, { ...body, rules: [] }, fields, run.signal),
    ]);
    ruled.pickFirstChange();
  } catch (error) {
    if (run !== running) return;
    run.abort();
    for (const pane of [free, ruled]) pane.interrupt();
    if (error.name !== "AbortError") remark("error", error, fields);
  }
  if (run === running) byId("stop").disabled = true;
}

async function write(pane, body, fields, signal) {
  pane.start();
  const path = `playground/trace${"prompt" in body ? "?raw" : ""}`;
  for await (const event of events(await call(path, { ...body, stream: true }, signal))) {
    signal.throwIfAborted();
    for (const step of event.trace ?? []) pane.add(step);
    if (!event.logitsmith) continue;
    pane.finish(event.choices[0].finish_reason, event.logitsmith.rewinds);
    for (const warning of event.logitsmith.warnings) remark("warning", warning, fields);
  }
}

async function explain(rules, signal) {
  const response = await call("v1/rules/explain", { rules: rules.slice(0, RULES_SHOWN) }, signal);
  showSelected((await response.json()).rules, rules.length);
}

async function showModel() {
  byId("model").textContent = (await (await call("v1/models")).json()).data[0].id;
}

/** Throws for as long as the chosen file cannot be read, so that it is never left out quietly. */
async function showList() {
  const [file, another] = byId("file").files;
  byId("forget").hidden = byId("format").hidden = !file;
  listedRules = [];
  if (!file) return;
  if (another) throw new Problem({ message: "One list at a time. Merge the files, or drop one.", field: "file" });
  const query = new URLSearchParams({ name: file.name, format: byId("format").value });
  list ??= call(`playground/list?${query}`, file).then((response) => response.json());
  const { rules, summary, warnings } = await list.catch((error) => {
    list = null;
    throw Object.assign(error, { field: error.field ?? "file" });
  });
  listedRules = rules;
  remark("info", { message: summary, field: "file" });
  for (const message of warnings) remark("warning", { message, field: "file" });
}

function changeList() {
  list = null;
  clearRemarks();
  showList().then(previewSnippet, (error) => remark("error", error));
}

function showSnippet(body) {
  const language = byId("python").ariaPressed === "true" ? asPython : asCurl;
  snippet = language(body, !byId("key-field").hidden);
  const isLong = snippet.length > SNIPPET_SHOWN;
  byId("snippet").textContent = isLong ? `${snippet.slice(0, SNIPPET_SHOWN)}\n…` : snippet;
  byId("copy").textContent = "Copy";
}

function previewSnippet() {
  try {
    const { body } = readForm(listedRules);
    if (!(body.seed >= 0) && drawnSeed !== undefined) body.seed = drawnSeed;
    showSnippet(body);
  } catch {
    // A field is half typed; Compare will say so.
  }
}

async function copy() {
  if (navigator.clipboard) {
    await navigator.clipboard.writeText(snippet);
  } else {
    // Over plain HTTP, only localhost has the clipboard API.
    byId("snippet").textContent = snippet;
    getSelection().selectAllChildren(byId("snippet"));
    document.execCommand("copy");
  }
  byId("copy").textContent = "Copied";
}

function fill(example) {
  const key = byId("key").value;
  byId("form").reset();
  for (const [id, value] of Object.entries({ key, ...example })) {
    byId(id)[value === true ? "checked" : "value"] = value;
  }
  byId("more").open = "json" in example;
  list = null;
  listedRules = [];
  previewSnippet();
}

function on(id, type, handler) {
  (id ? byId(id) : document).addEventListener(type, handler);
}

on("form", "submit", (event) => {
  event.preventDefault();
  compare();
});
on(null, "keydown", (event) => {
  if (event.key === "Enter" && (event.ctrlKey || event.metaKey)) {
    event.preventDefault();
    compare();
  }
  if (event.key === "Escape") running.abort();
});
on("stop", "click", () => running.abort());
on("form", "input", previewSnippet);
on("file", "change", changeList);
on("format", "change", changeList);
on("forget", "click", () => {
  byId("file").value = byId("format").value = "";
  changeList();
  byId("file").focus();
});
on(null, "dragover", (event) => event.dataTransfer.types.includes("Files") && event.preventDefault());
on(null, "drop", (event) => {
  if (!event.dataTransfer.files.length) return;
  event.preventDefault();
  byId("file").files = event.dataTransfer.files;
  changeList();
});
on("copy", "click", copy);
for (const language of ["curl", "python"]) {
  on(language, "click", () => {
    for (const id of ["curl", "python"]) byId(id).ariaPressed = id === language;
    previewSnippet();
  });
}
for (const [name, example] of Object.entries(EXAMPLES)) {
  const button = element("button", "", name);
  button.addEventListener("click", () => {
    fill(example);
    compare();
  });
  byId("examples").append(button);
}

fill(Object.values(EXAMPLES)[0]);
showModel().catch((error) => {
  remark("error", error);
  previewSnippet(); // which now has the key's header
});
