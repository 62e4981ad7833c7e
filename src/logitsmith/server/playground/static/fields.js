// Shows a field only once it is asked for or holds something, so that the form stays short.

import { byId, element } from "./dom.js";

const optional = [...document.querySelectorAll("[data-add]")];
const adders = new Map(optional.map((field) => [field, adderFor(field)]));
byId("adders").append(...adders.values());

export function showUsedFields() {
  for (const field of optional) setShown(field, inputsOf(field).some(isUsed));
}

export function setShown(field, isShown) {
  field.hidden = !isShown;
  if (adders.has(field)) adders.get(field).hidden = isShown;
}

function adderFor(field) {
  const button = element("button", "", `+ ${field.dataset.add}`);
  button.type = "button";
  button.addEventListener("click", () => {
    setShown(field, true);
    inputsOf(field)[0].focus();
  });
  return button;
}

function inputsOf(field) {
  return [...field.querySelectorAll("input, textarea, select")];
}

function isUsed(input) {
  if (input.type === "checkbox") return input.checked;
  return input.matches("select") ? input.selectedIndex > 0 : input.value !== "";
}
