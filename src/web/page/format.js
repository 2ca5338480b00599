// Figures and names as people read them.

import { h } from "./dom.js";

/** @typedef {import("./api.js").Json} Json */

const NONE = "–";

/** @param {number} value */
export const count = (value) => value.toLocaleString("en");

/** @param {number} value @param {string} noun */
export const counted = (value, noun) => `${count(value)} ${noun}${value === 1 ? "" : "s"}`;

/** @param {number | null | undefined} seconds */
export function duration(seconds) {
  if (seconds == null) return NONE;
  if (seconds < 1) return `${Number((seconds * 1000).toPrecision(3))} ms`;
  if (seconds < 120) return `${Number(seconds.toPrecision(3))} s`;
  return seconds < 7200 ? `${(seconds / 60).toFixed(1)} min` : `${(seconds / 3600).toFixed(1)} h`;
}

/** @param {number | null | undefined} bytes */
export function size(bytes) {
  if (bytes == null) return NONE;
  const power = Math.min(Math.floor(Math.log2(bytes || 1) / 10), 4);
  const units = ["B", "KiB", "MiB", "GiB", "TiB"];
  return `${Number((bytes / 1024 ** power).toPrecision(3))} ${units[power]}`;
}

/** @param {string | null} time */
export function moment(time) {
  if (!time) return NONE;
  const date = new Date(time);
  const today = date.toDateString() === new Date().toDateString();
  return date.toLocaleString([], today ? { timeStyle: "medium" }
                                       : { dateStyle: "medium", timeStyle: "short" });
}

/** @param {string} id */
export const shortId = (id) => h("code", { title: id }, id.slice(0, 12));

/** Anyone can claim any name, so the id is never far.
 * @param {Json} peer */
export const peerName = (peer) => (peer.name ? h("bdi", { title: peer.id }, peer.name) : shortId(peer.id));

/** @param {Json} job */
export const jobName = (job) => h("bdi", {}, job.name || job.executable || "workflow");

/** @param {Json} terms */
export const needs = (terms) => [
  terms.cpus > 1 && counted(terms.cpus, "core"), terms.gpus && counted(terms.gpus, "GPU"),
  terms.ram_bytes && `${size(terms.ram_bytes)} RAM`, terms.storage_bytes && `${size(terms.storage_bytes)} disk`,
  terms.network && "network", ...terms.requirements,
].filter(Boolean).join(", ");

/** @param {Json} tasks */
export const tally = (tasks) =>
  ["succeeded", "failed", "skipped", "running", "queued", "stopped"]
    .filter((state) => tasks[state] > 0)
    .map((state) => `${count(tasks[state])} ${state}` +
                    (state === "succeeded" && tasks.reused > 0 ? ` (${count(tasks.reused)} reused)` : ""))
    .join(" · ");

/** Text, or bytes that are not UTF-8 as the API writes them.
 * @param {Json} value */
export const bytesText = (value) => (typeof value === "string" ? value : atob(value.base64));

/** @param {string} word */
export const shellQuote = (word) =>
  /^[\w@%+=:,./-]+$/.test(word) ? word : `'${word.replaceAll("'", "'\\''")}'`;
