// A sweep of MAC and cooldown in the emulator, and its report.

import { call, get } from "./api.js";
import { button, empty, h, heading, messageOf, notice, section, track } from "./dom.js";
import { field, grid, readAll } from "./fields.js";
import { live } from "./live.js";

/** @typedef {import("./api.js").Json} Json */

const MODES = [{ value: "adaptive", label: "Adaptive, as real peers" },
               { value: "classic", label: "Classic, as the paper" }];

/** @type {(import("./fields.js").Description & {start: string})[]} */
const OPTIONS = [
  { name: "mac", label: "MAC", start: "1,2,3,6", help: "The most sellers on a task." },
  { name: "cooldown", label: "Cooldown", start: "10,60,120", unit: "s", help: "Between an idle seller's crawls." },
  { name: "mode", label: "Mode", start: "adaptive", default: "adaptive", choices: MODES },
  { name: "duration", label: "Time emulated", start: "4h" },
  { name: "peers", label: "Sellers", start: "300" },
  { name: "rate", label: "Jobs a minute", start: "5" },
  { name: "mean", label: "Mean run time", start: "300", unit: "s" },
  { name: "sd", label: "Its standard deviation", start: "40", unit: "s" },
];

/** @param {Json} emulation @param {() => Promise<void>} refresh */
function outcome(emulation, refresh) {
  if (emulation.state === "none") return empty("Any value can be a list: each combination is emulated.");
  if (emulation.state === "failed") return notice(emulation.message, "bad");
  if (emulation.state === "succeeded") {
    return section("Report",
      h("iframe", { src: "api/emulation/report", title: "Report", sandbox: "" }),
      h("p", {}, h("a", { href: "api/emulation/report", download: "report.html" }, "Download the report")));
  }
  const [text, done, all] = /(\d+) of (\d+) runs.*/.exec(emulation.message) ?? ["Starting", 0, 1];
  return h("div", { className: "card" },
    track(String(text), [{ state: "running", from: 0, to: Number(done) / Number(all) }]),
    h("div", { className: "heading" }, h("p", {}, text),
      button("Stop", () => call("DELETE", "emulation").then(refresh), "danger")));
}

export async function emulateView() {
  const { options } = await get("emulation");
  const fields = OPTIONS.map((about) => field(about, options?.[about.name] ?? about.start));
  const problem = h("span", { className: "problem", role: "alert" });
  const progress = live(() => get("emulation"), outcome, 500);
  const onsubmit = (/** @type {Event} */ event) => {
    event.preventDefault();
    problem.textContent = "";
    call("POST", "emulation", readAll(fields))
      .then(progress.refresh, (error) => (problem.textContent = messageOf(error)));
  };
  return [
    heading("Emulate a market"),
    h("form", { className: "card", onsubmit }, grid(fields),
      h("div", { className: "row" }, h("button", { className: "primary" }, "Run the sweep"), problem)),
    progress,
  ];
}
