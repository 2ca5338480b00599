// A part of the page that follows the peer for as long as it is shown.

import { fill, h, messageOf, notice } from "./dom.js";

const FOCUSABLE = "a, button, summary, pre";

/** @param {Element} element */
const keyOf = (element) => element.getAttribute("href") ?? element.textContent;

/** Redrawing must not throw a keyboard user back to the top of the page.
 * @param {HTMLElement} region @param {import("./dom.js").Child} content */
function redraw(region, content) {
  const focused = region.contains(document.activeElement) ? document.activeElement : null;
  const before = [...region.querySelectorAll(FOCUSABLE)];
  fill(region, content);
  if (!focused) return;
  const after = [...region.querySelectorAll(FOCUSABLE)];
  const heir = after.find((element) => keyOf(element) === keyOf(focused));
  const target = heir ?? after[before.indexOf(focused)];
  if (target instanceof HTMLElement) target.focus({ preventScroll: true });
}

/**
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
      const data = await load();
      if (JSON.stringify(data) !== shown) redraw(region, draw(data, refresh));
      shown = JSON.stringify(data);
    } catch (error) {
      if (!shown) fill(region, notice(messageOf(error), "bad"));
    }
  };
  const poll = async () => {
    if (!document.hidden || !shown) await refresh();
    setTimeout(() => region.isConnected && poll(), intervalMs);
  };
  poll();
  return Object.assign(region, { refresh });
}
