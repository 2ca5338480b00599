// The peer's local API. Paths are relative, so each carries the secret that the page's own has.

/** @typedef {any} Json As docs/api.md describes. */

/** The page has a banner of its own for this. */
export class Offline extends Error {}

/** @param {string} path @param {RequestInit} request */
export async function send(path, request = {}) {
  const offline = /** @type {HTMLElement} */ (document.getElementById("offline"));
  const response = await fetch(`api/${path}`, request).catch(() => null);
  offline.hidden = response !== null && response.status !== 403;
  if (!response || !offline.hidden) throw new Offline("the peer does not answer");
  if (!response.ok) throw new Error((await response.json()).error);
  return response;
}

/** @param {string} method @param {string} path @param {unknown} [body] @returns {Promise<Json>} */
export const call = async (method, path, body) =>
  (await send(path, { method, body: JSON.stringify(body) })).json();

/** @param {string} path */
export const get = (path) => call("GET", path);

/** @param {string} path */
export const escapePath = (path) => path.split("/").map(encodeURIComponent).join("/");
