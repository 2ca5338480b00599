// A form's fields, drawn from a description such as the ontology gives.

import { faint, h } from "./dom.js";

/**
 * @typedef {object} Description
 * @property {string} name
 * @property {string} label
 * @property {string} [help]
 * @property {string} [type]
 * @property {boolean} [many]
 * @property {string} [unit]
 * @property {string} [example]
 * @property {string | number} [default]
 * @property {{value: string, label: string, depth?: number}[]} [choices]
 */
/** @typedef {ReturnType<typeof field>} Field */

/** @param {Description} about */
const takesList = (about) => about.many || about.type === "variables" || about.type === "values";

/** @param {Description} about */
function control(about) {
  if (about.type === "flag") return h("input", { type: "checkbox" });
  if (about.choices) {
    const options = about.choices.map(({ value, label, depth }) =>
      h("option", { value }, "\u2003".repeat(depth ?? 0) + label));
    return h("select", { multiple: Boolean(about.many), size: about.many ? 3 : 0 },
      !about.many && about.default === undefined && h("option", { value: "" }, "Any"), options);
  }
  const placeholder = about.default ?? (about.example ? `e.g. ${about.example}` : "");
  const properties = { placeholder, spellcheck: false, autocomplete: "off" };
  return takesList(about) ? h("textarea", { ...properties, rows: 2 }) : h("input", properties);
}

/** @param {Description} about @param {string | boolean} [initial] */
export function field(about, initial) {
  const id = `field-${about.name}`;
  const input = Object.assign(control(about), { id, name: about.name });
  if (initial !== undefined) Object.assign(input, { [about.type === "flag" ? "checked" : "value"]: initial });
  const problem = h("p", { className: "problem", id: `${id}-problem`, "aria-live": "polite" });
  const lines = input instanceof HTMLTextAreaElement ? " One a line." : "";
  input.setAttribute("aria-describedby", `${id}-problem ${id}-help`);
  const element = h("div", { className: `field ${about.type === "flag" ? "flag" : ""}` },
    h("label", { htmlFor: id }, about.label, about.unit && faint(` (${about.unit})`)),
    input, problem, h("p", { className: "help", id: `${id}-help` }, (about.help ?? "") + lines));

  /** @returns {string | string[] | true | undefined} Undefined if it is left empty. */
  function read() {
    if (about.type === "flag") return ("checked" in input && input.checked) || undefined;
    if (!takesList(about)) return input.value.trim() || undefined;
    const items = "selectedOptions" in input ? [...input.selectedOptions].map(({ value }) => value)
                                             : input.value.split("\n").filter((line) => line.trim());
    return items.length ? items : undefined;
  }

  /** @param {string} text Empty clears it. */
  function complain(text) {
    problem.textContent = text;
    input.setAttribute("aria-invalid", String(Boolean(text)));
    const folded = element.closest("details");
    if (text && folded) folded.open = true;
  }
  return { name: about.name, element, input, read, complain };
}

/** @param {Field[]} fields @returns {Record<string, import("./api.js").Json>} */
export const readAll = (fields) =>
  Object.fromEntries(fields.map((each) => [each.name, each.read()]).filter(([, value]) => value));

/** @param {Field[]} fields */
export const grid = (fields) => h("div", { className: "fields" }, fields.map(({ element }) => element));
