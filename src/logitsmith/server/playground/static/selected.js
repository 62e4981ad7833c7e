// What each rule selects.

import { call } from "./api.js";
import { afterPause, byId, chip, count, element, signed } from "./dom.js";
import { readRules } from "./form.js";
import { withField } from "./remarks.js";

const RULES_SHOWN = 6;
const TOKENS_SHOWN = 24;
const SPELLINGS_SHOWN = 8;
let shownRules; // as JSON, so that typing a prompt asks for nothing

export const explainSoon = afterPause(explain);

export async function explain(signal) {
  let origins = [];
  try {
    const form = readRules();
    origins = form.origins;
    const rules = form.rules.slice(0, RULES_SHOWN);
    const asked = JSON.stringify([rules, form.rules.length]);
    if (asked === shownRules) return;
    const response = await call("v1/rules/explain", { rules }, signal);
    showSelected((await response.json()).rules, form.rules.length);
    shownRules = asked;
  } catch (error) {
    if (signal.aborted) return;
    byId("selected").replaceChildren(element("p", "empty", withField(error, origins)));
    shownRules = undefined;
  }
}

function showSelected(explanations, total) {
  const items = explanations.map(explained);
  if (total > RULES_SHOWN) items.push(element("p", "empty", `And ${count(total - RULES_SHOWN, "more rule")}.`));
  byId("selected").replaceChildren(...(items.length ? items : [element("p", "empty", "No rules yet.")]));
}

function explained({ rule, token_count: total, tokens, spellings, forms, notes }) {
  const chips = tokens.slice(0, TOKENS_SHOWN).map(withId);
  if (total > chips.length) chips.push(`and ${(total - chips.length).toLocaleString("en")} more`);
  const split = spellings.filter(({ tokens }) => tokens.length > 1).slice(0, SPELLINGS_SHOWN);
  const spelt = split.map(({ tokens }) => element("span", "spelling", ...tokens.map(withId)));
  return element(
    "article",
    "",
    element("h3", "", title(rule)),
    total ? line(count(total, "token"), chips) : element("p", "note", withoutTokens(rule)),
    spelt.length ? line(total ? "also spelt" : "spelt", spelt) : "",
    forms.length ? line("forms", [forms.slice(0, TOKENS_SHOWN).join(", ")]) : "",
    ...notes.map((note) => element("p", "note", note)),
  );
}

function withoutTokens(rule) {
  const isOnText = !["count", "finish"].includes(rule.action) && !["ids", "tokens", "pieces", "token_regex", "chars", "classes"].some((name) => name in rule);
  return isOnText ? "It acts on the text, in whatever tokens that is spelt." : "";
}

const line = (label, items) =>
  element("div", "line", element("span", "label", label), element("div", "chips", ...items));

function withId({ id, bytes }) {
  return Object.assign(chip(bytes), { title: `id ${id}` });
}

function title({ action, value, exact, ...selectors }) {
  const parts = Object.entries(selectors).map(([name, given]) => {
    const entries = [given].flat();
    const more = entries.length > 5 ? ` and ${(entries.length - 5).toLocaleString("en")} more` : "";
    return `${name} ${entries.slice(0, 5).map((entry) => `“${entry.name ?? entry}”`).join(", ")}${more}`;
  });
  const amount = typeof value === "number" ? ` ${signed(value)}` : "";
  const written = typeof value === "string" ? ` with “${value}”` : "";
  return `${action === "add" ? "bias" : action}${amount} ${exact ? "exact " : ""}${parts.join("; ")}${written}`;
}
