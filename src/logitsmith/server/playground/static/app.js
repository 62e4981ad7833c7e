import { clearActed, showActed } from "./acted.js";
import { call, events } from "./api.js";
import { afterPause, byId, element, on } from "./dom.js";
import { EXAMPLES, PROXY_EXAMPLES } from "./examples.js";
import { doubts, readRequest, readRules } from "./form.js";
import { chooseFiles, chosenList, readList, setList } from "./list.js";
import { clearOdds, setOddsOpen, showOddsOfUpstream } from "./odds.js";
import { judgeSoon } from "./pasted.js";
import { clearRemarks, remark, withField } from "./remarks.js";
import { Pane } from "./reply.js";
import { explain, explainSoon } from "./selected.js";
import { asCurl, asPython } from "./snippets.js";
import * as work from "./work.js";

const SNIPPET_SHOWN = 4000; // characters; Copy takes them all
const free = new Pane("free");
const ruled = new Pane("ruled");
let running = new AbortController();
let choosing; // a promise, while a chosen file's bytes are being taken
let snippet = "";
let isKeyNew = false;
let drawnSeed; // of the last comparison, if its form gave none

async function compare() {
  const run = clearResults();
  let origins = [];
  isKeyNew = false;
  setRunning(true);
  try {
    await showList();
    run.signal.throwIfAborted();
    const request = readRequest();
    const body = request.body;
    origins = request.origins;
    for (const doubt of doubts()) remark("warning", doubt);
    if (!(body.seed >= 0)) body.seed = drawnSeed = Math.floor(Math.random() * 2 ** 31);
    await meetServer();
    run.signal.throwIfAborted();
    showSnippet();
    revealReplies();
    await Promise.all([
      explain(run.signal),
      write(ruled, body, origins, run.signal),
      write(free, { ...body, rules: [] }, origins, run.signal),
    ]);
    ruled.pickFirstChange();
  } catch (error) {
    if (run !== running) return;
    run.abort();
    for (const pane of [free, ruled]) pane.interrupt();
    if (error.name !== "AbortError") remark("error", error, origins);
  }
  if (run === running) setRunning(false);
}

/** A button that is disabled would drop the keyboard's focus. */
function setRunning(isRunning) {
  if (!isRunning && document.activeElement === byId("stop")) byId("run").focus();
  byId("stop").disabled = !isRunning;
}

/** Stops a comparison, and empties all that it showed. Returns the controller for the next. */
function clearResults() {
  running.abort();
  setRunning(false);
  for (const pane of [free, ruled]) pane.reset();
  clearRemarks();
  clearOdds();
  clearActed();
  running = new AbortController();
  return running;
}

function revealReplies() {
  const replies = document.querySelector(".replies");
  const { top } = replies.getBoundingClientRect();
  if (top < 0 || top > innerHeight / 3) replies.scrollIntoView();
}

async function write(pane, body, origins, signal) {
  pane.start();
  const path = `playground/trace${"prompt" in body ? "?raw" : ""}`;
  for await (const event of events(await call(path, { ...body, stream: true }, signal))) {
    signal.throwIfAborted();
    for (const step of event.trace ?? []) pane.add(step);
    for (const made of event.choices[0].delta?.tool_calls ?? []) pane.addCall(made);
    if (!event.logitsmith) continue;
    pane.finish(event.choices[0].finish_reason, event.logitsmith.rewinds);
    if (pane === ruled) showActed(event.logitsmith.matches, origins);
    for (const warning of event.logitsmith.warnings) remark("warning", warning, origins);
  }
}

/** Shows the server's model, and the examples that work on it. */
async function meetServer() {
  if (byId("examples").hasChildNodes()) return;
  const server = await (await call("playground/server")).json();
  byId("model").textContent = server.model;
  if (server.is_proxy) showOddsOfUpstream();
  const examples = Object.entries(server.is_proxy ? PROXY_EXAMPLES : EXAMPLES);
  byId("examples").replaceChildren(element("span", "", "Try"), ...examples.map(exampleButton));
}

function exampleButton([name, example]) {
  const button = element("button", "", name);
  button.addEventListener("click", () => {
    work.showExample(example);
    followForm();
    compare();
  });
  return button;
}

async function showList() {
  await choosing;
  const reading = await readList();
  if (!reading) return;
  remark("info", { message: reading.summary, field: "choose" });
  for (const message of reading.warnings) remark("warning", { message, field: "choose" });
}

/** Asks the server anew for what needs its key or the list. */
async function refresh() {
  clearRemarks();
  showSnippet();
  try {
    await meetServer();
    await showList();
  } catch (error) {
    remark("error", error);
  }
  followForm();
}

/** A comparison that has begun meanwhile has tried the key itself. */
const tryKeySoon = afterPause(() => isKeyNew && refresh());

function followForm() {
  showSnippet();
  judgeSoon();
  explainSoon();
}

function changeList(change) {
  choosing = Promise.resolve(change).then(work.edited);
  refresh();
}

async function save() {
  let origins = [];
  clearRemarks();
  try {
    await showList();
    const form = readRules();
    origins = form.origins;
    if (!form.rules.length) return remark("warning", { message: "There are no rules to save yet." });
    for (const doubt of doubts()) remark("warning", doubt);
    const { text, warnings } = await (await call("playground/save", { rules: form.rules })).json();
    for (const warning of warnings) remark("warning", warning, origins);
    const href = URL.createObjectURL(new Blob([text], { type: "application/json" }));
    Object.assign(element("a"), { href, download: "rules.json" }).click();
    URL.revokeObjectURL(href);
    remark("info", { message: "Saved. Load it with --rules rules.json." });
  } catch (error) {
    remark("error", error, origins);
  }
}

/** Shows the request as the form has it now. While that cannot be read, there is none to copy. */
function showSnippet() {
  const language = byId("python").ariaPressed === "true" ? asPython : asCurl;
  try {
    const { body } = readRequest();
    if (!(body.seed >= 0) && drawnSeed !== undefined) body.seed = drawnSeed;
    snippet = language(body, !byId("key-field").hidden);
    const isLong = snippet.length > SNIPPET_SHOWN;
    byId("snippet").textContent = isLong ? `${snippet.slice(0, SNIPPET_SHOWN)}\n…` : snippet;
  } catch (error) {
    snippet = "";
    byId("snippet").replaceChildren(element("span", "error", withField(error)));
  }
  byId("copy").textContent = "Copy";
  byId("copy").disabled = !snippet;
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
on("save", "click", save);
on(null, "input", ({ target }) => {
  const field = target.closest(".field");
  if (field) clearRemarks(target.id === "raw" ? byId("form") : field); // many depend on that box
  if (target.id === "key") {
    isKeyNew = true;
    tryKeySoon();
  } else {
    work.edited();
    followForm();
  }
});
on("close-odds", "click", () => setOddsOpen(false));
on("choose", "click", () => byId("file").click());
on("file", "change", () => {
  changeList(chooseFiles([...byId("file").files]));
  byId("file").value = ""; // or choosing the same file again would be no change
});
on("format", "change", () => changeList(setList(chosenList())));
on("forget", "click", () => {
  byId("format").value = "";
  changeList(setList(null));
  byId("choose").focus();
});
on(null, "dragover", (event) => event.dataTransfer.types.includes("Files") && event.preventDefault());
on(null, "drop", (event) => {
  if (!event.dataTransfer.files.length) return;
  event.preventDefault();
  changeList(chooseFiles([...event.dataTransfer.files]));
});
on("copy", "click", copy);
for (const language of ["curl", "python"]) {
  on(language, "click", () => {
    for (const id of ["curl", "python"]) byId(id).ariaPressed = id === language;
    showSnippet();
  });
}
on("back", "click", () => {
  clearResults();
  work.goBack();
  refresh();
});

work.restore(Object.values(EXAMPLES)[0]);
refresh();
