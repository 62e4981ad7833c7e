// The odds at one token, before and after the rules.

import { byId, chip, element, signed } from "./dom.js";

const ASSUMED = "Before temperature. A token that was not drawn is taken to end its word.";
const DICTATED = "A rule wrote this token, whatever the model's odds.";
const UPSTREAM = "The upstream tells only its likeliest tokens, so their shares after the rules are not known.";

let isProxy = false;

export function showOddsOfUpstream() {
  isProxy = true;
}

export function clearOdds() {
  byId("odds").replaceChildren(element("p", "empty", "Press Compare, or try an example."));
  setOddsOpen(false);
}

/** On a phone the odds lie over the reply only while they are open. */
export function setOddsOpen(isOpen) {
  byId("odds-panel").classList.toggle("open", isOpen);
}

export function showOdds(step) {
  if (!step.odds.length) {
    return byId("odds").replaceChildren(element("p", "empty", "The odds at this token are not known."));
  }
  // In a call, a marker or a rule's own text, it is seldom a ban that leaves a token no chance.
  const none = step.is_dictated || step.is_marker || step.in_call ? "0%" : "banned";
  const heads = ["Token", "Before the rules", "After the rules"].map((head) => element("th", "", head));
  const rows = step.odds.map(({ id, bytes, before, after }) => {
    const drawn = id === step.token ? element("small", "drawn", step.is_dictated ? "written" : "drawn") : "";
    const token = element("td", "", bytes.length ? chip(bytes) : element("span", "end", "end"), drawn);
    const isLowered = step.thinned.some((thinned) => thinned.id === id);
    const fate = isLowered ? "lowered" : "allowed";
    const ruled = isProxy ? verdict(after ? fate : "banned") : bar("after", after, none);
    return element("tr", "", token, bar("before", before, "0%"), ruled);
  });
  const notes = step.is_dictated ? [DICTATED] : step.thinned.map((thinned) => aboutBias(thinned, step));
  byId("odds").replaceChildren(
    element("table", "", element("tr", "", ...heads), ...rows),
    element("p", "note", notes.join(" ") || (isProxy ? UPSTREAM : ASSUMED)),
  );
  const panel = byId("odds-panel");
  const drawn = panel.querySelector("tr:has(.drawn)");
  if (drawn) panel.scrollTop += drawn.getBoundingClientRect().bottom - panel.getBoundingClientRect().bottom + 8;
}

/** Names the rule behind a rewind or a lowered phrase. */
export function nameOf({ effect, text, keep }) {
  if (effect === "server") return "the server's rule";
  if (effect === "goal") return `for “${text}”`;
  const verb = { ban: "ban on", halt: "halt at", replace: "replace" }[effect] ?? `bias ${signed(Math.log(keep))} on`;
  return `${verb} “${text}”`;
}

function aboutBias({ id, cause }, step) {
  const fate = id === step.token ? "it stayed" : "it was taken back";
  return `Lowered by ${cause.effect === "server" ? "" : "the "}${nameOf(cause)}, and ${fate}.`;
}

function verdict(text) {
  return element("td", `verdict ${text}`, text);
}

function bar(kind, probability, none) {
  const fill = element("span", `fill ${kind}`);
  fill.style.width = `${100 * probability}%`;
  const percent = probability < 0.001 ? "<0.1%" : `${(100 * probability).toFixed(1)}%`;
  const label = element("span", !probability && none === "banned" ? none : "", probability ? percent : none);
  return element("td", "", element("div", "bar", element("span", "track", fill), label));
}
