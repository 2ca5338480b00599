// The steps of a workflow, and how far each has come.

import { h, link, section, table } from "./dom.js";
import { count, counted, needs, tally } from "./format.js";
import { progress } from "./jobs.js";

/** @typedef {import("./api.js").Json} Json */

/** @param {string} id @param {Json} step */
const stepRow = (id, step) => [
  link(`#jobs/${id}?step=${encodeURIComponent(step.name)}`, h("bdi", {}, step.name)),
  progress(step.tasks),
  count(step.tasks.total),
  tally(step.tasks),
  needs(step.terms),
];

/** The peer lists first those that have failed or run, if it cannot list all.
 * @param {Json} job */
export function stepList(job) {
  const more = job.step_count - job.steps.length;
  const rows = job.steps.map((/** @type {Json} */ step) => stepRow(job.id, step));
  return rows.length > 0 && section("Steps",
    table(["Step", "~Progress", ">~Tasks", "State", "~Needs"], rows),
    more > 0 && h("p", { className: "faint" }, `And ${counted(more, "more step")}, which are among the tasks below.`));
}
