// The list of this buyer's jobs.

import { get } from "./api.js";
import { badge, empty, h, heading, link, table, track } from "./dom.js";
import { count, duration, jobName, moment, shortId } from "./format.js";
import { live } from "./live.js";

/** @typedef {import("./api.js").Json} Json */

const PAGE_JOBS = 50;

/** @param {Json} tasks */
export function progress(tasks) {
  let to = 0;
  const states = ["succeeded", "failed", "skipped", "running"].filter((state) => tasks[state] > 0);
  const parts = states.map((state) => ({ state, from: to, to: (to += tasks[state] / tasks.total) }));
  return track(`${tasks.succeeded} of ${tasks.total} tasks succeeded`, parts);
}

/** @param {Json} job */
const jobRow = (job) => [
  link(`#jobs/${job.id}`, jobName(job)),
  shortId(job.id),
  badge(job.state),
  progress(job.tasks),
  `${count(job.tasks.succeeded)} / ${count(job.tasks.total)}`,
  duration(job.execution_s),
  count(job.paid),
  moment(job.submitted),
];

/** @param {URLSearchParams} query */
export function jobsView(query) {
  const before = Number(query.get("before"));
  const load = () => get(`jobs?limit=${PAGE_JOBS}${before ? `&before=${before}` : ""}`);
  const columns = ["Job", "~Id", "State", "~Progress", ">Done", ">~Mean run", ">~Paid", ">~Submitted"];
  return [
    heading("Jobs", h("a", { href: "#publish", className: "button primary" }, "Publish a job")),
    live(load, (jobs) => [
      jobs.length ? table(columns, jobs.map(jobRow))
                  : empty("No jobs yet. ", link("#publish", "Publish one"), ", or run ",
                          h("code", {}, "souk run -- uname -a"), "."),
      h("div", { className: "row pager" },
        before > 0 && link("#jobs", "Newest"),
        jobs.length === PAGE_JOBS && link(`#jobs?before=${jobs.at(-1).number}`, "Older")),
    ]),
  ];
}
