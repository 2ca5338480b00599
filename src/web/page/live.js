// A part of the page that follows the peer for as long as it is shown.

import { Offline } from "./api.js";
import { fill, h, messageOf, notice } from "./dom.js";

const FOCUSABLE = "a, button, summary, pre";

/** @param {Element} element */
const keyOf = (element) => element.getAttribute("href") ?? element.textContent;

/** A log stays where its reader left it, or at its end.
 * @param {HTMLElement} region @param {() => void} change */
function keepingLogsInPlace(region, change) {
  const places = [...region.querySelectorAll("pre")].map((log) =>
    log.scrollTop + log.clientHeight < log.scrollHeight - 1 ? log.scrollTop : undefined);
  change();
  region.querySelectorAll("pre").forEach((log, at) => (log.scrollTop = places[at] ?? log.scrollHeight));
}

/** Redrawing must not throw a keyboard user back to the top of the page.
 * @param {HTMLElement} region @param {import("./dom.js").Child} content */
function redraw(region, content) {
  const focused = region.contains(document.activeElement) ? document.activeElement : null;
  const before = [...region.querySelectorAll(FOCUSABLE)];
  keepingLogsInPlace(region, () => fill(region, content));
  if (!focused) return;
  const after = [...region.querySelectorAll(FOCUSABLE)];
  const heir = after.find((element) => keyOf(element) === keyOf(focused));
  const target = heir ?? after[before.indexOf(focused)];
  if (target instanceof HTMLElement) target.focus({ preventScroll: true });
}

/**
 * Put the region in the page with no further `await`: once out of it, it stops for good.
 * @template Data
 * @param {() => Promise<Data>} load
 * @param {(data: Data, refresh: () => Promise<void>) => import("./dom.js").Child} draw
 * @param {number} intervalMs
 */
export function live(load, draw, intervalMs = 1000) {
  const region = h("div", { className: "live" });
  let shown = "";
  const refresh = async () => {
    try {
      const data = await load(), text = JSON.stringify(data);
      if (text !== shown) redraw(region, draw(data, refresh));
      shown = text;
    } catch (error) {
      if (shown && error instanceof Offline) return;
      fill(region, notice(messageOf(error), "bad"));
      shown = "";
    }
  };
  const poll = async () => {
    if (!document.hidden || !shown) await refresh();
    setTimeout(() => region.isConnected && poll(), intervalMs);
  };
  poll();
  return Object.assign(region, { refresh });
}
