// Which rules acted on the reply, and how often.

import { byId, count, element } from "./dom.js";
import { nameOfRule } from "./remarks.js";

const DEEDS = { ban: "took back", replace: "replaced", halt: "halted at", add: "took back", scale: "took back" };
const PLACES = { reasoning: " in the thought", tools: " in a tool call" };

export function clearActed() {
  byId("acted").replaceChildren();
}

/** A field with several lines makes several rules, whose matches are summed. */
export function showActed(matches, origins) {
  const totals = new Map();
  for (const { rule, action, part, count: times } of matches) {
    const key = JSON.stringify([nameOfRule(rule, origins), action, part]);
    totals.set(key, (totals.get(key) ?? 0) + times);
  }
  byId("acted").replaceChildren(...[...totals].map(([key, times]) => item(...JSON.parse(key), times)));
}

function item(name, action, part, times) {
  const deed = action in DEEDS ? `${DEEDS[action]} ${count(times, "match", "matches")}` : `acted ${count(times, "time")}`;
  return element("li", "", element("b", "", name), ` ${deed}${PLACES[part] ?? ""}`);
}
