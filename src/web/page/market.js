// The open calls and the other peers.

import { get } from "./api.js";
import { badge, empty, fill, h, heading, section, table, track } from "./dom.js";
import { count, counted, duration, jobName, needs, peerName, shortId } from "./format.js";
import { live } from "./live.js";

/** @typedef {import("./api.js").Json} Json */

/** Each refresh asks the network. */
const REFRESH_MS = 5000;
const ID_DIGITS = 64;

/** @param {Json} call */
const callRow = (call) => [
  jobName(call), shortId(call.id), peerName(call.buyer), needs(call.terms),
  count(call.tasks), count(call.free_seats), count(call.terms.reward), duration(Math.round(call.age_s)),
];

/** A whole id is looked up in the DHT; the start of one picks among the open calls.
 * @param {string} id */
function calls(id) {
  const columns = ["Job", "~Id", "Buyer", "~Requires", ">~Tasks", ">Free seats", ">Reward", ">~Age"];
  return live(() => get(id.length === ID_DIGITS ? `calls?id=${encodeURIComponent(id)}` : "calls"), (all) => {
    const found = all.filter((/** @type {Json} */ call) => call.id.startsWith(id));
    return found.length ? table(columns, found.map(callRow))
                        : empty(id ? "No open call has that id." : "No call has a free seat.");
  }, REFRESH_MS);
}

/** @param {Json} peer */
const peerRow = (peer) => [
  peerName(peer), shortId(peer.id), peer.address, peer.version,
  [badge(peer.state), peer.upgrade && ` speaks protocol ${peer.protocol}; upgrade souk ${peer.upgrade}`],
  peer.slots ? `${peer.busy_slots} / ${peer.slots}` : "–", peer.bucket,
];

/** @param {Json[]} peers */
function buckets(peers) {
  /** @type {Map<number, number>} */
  const sizes = new Map();
  for (const { bucket } of peers) sizes.set(bucket, (sizes.get(bucket) ?? 0) + 1);
  const most = Math.max(...sizes.values());
  const rows = [...sizes].sort(([a], [b]) => b - a).map(([bucket, held]) =>
    [bucket, track(counted(held, "peer"), [{ state: "running", from: 0, to: held / most }]), held]);
  return section("Buckets",
    h("p", { className: "faint" }, "Kademlia sorts peers by the highest bit in which their id differs from this one's."),
    table(["Bit", "Share", ">Peers"], rows));
}

export function marketView() {
  const results = h("div", {}, calls(""));
  const id = h("input", { type: "search", placeholder: "Job id, or its start", "aria-label": "Job id" });
  const onsubmit = (/** @type {Event} */ event) => {
    event.preventDefault();
    fill(results, calls(id.value.trim().toLowerCase()));
  };
  const columns = ["Peer", "~Id", "~Address", "~Version", "State", ">Busy", ">~Bucket"];
  return [
    heading("Market"),
    section("Open calls", h("form", { className: "row toolbar", onsubmit }, id, h("button", {}, "Search")), results),
    live(() => get("peers"), (peers) => peers.length
      ? [section("Peers", table(columns, peers.map(peerRow))), buckets(peers)]
      : section("Peers", empty("No other peer is known. ", h("code", {}, "souk invite"), " prints an invitation.")),
    REFRESH_MS),
  ];
}
