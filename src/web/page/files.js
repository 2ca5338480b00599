// Files and folders that are dropped or picked, copied into a draft folder on the peer.

import { call, escapePath, send } from "./api.js";
import { button, faint, fill, h, messageOf } from "./dom.js";
import { counted, size } from "./format.js";

const PART_BYTES = 8 << 20;
const UPLOADS_AT_ONCE = 4;

/** @typedef {{path: string, file: File}} Picked */

/** @param {FileSystemEntry} entry @returns {Promise<Picked[]>} */
async function walk(entry) {
  if (entry.isFile) {
    const file = await new Promise((resolve, reject) =>
      /** @type {FileSystemFileEntry} */ (entry).file(resolve, reject));
    return [{ path: entry.fullPath.slice(1), file }];
  }
  const reader = /** @type {FileSystemDirectoryEntry} */ (entry).createReader();
  const found = [];
  for (;;) {
    /** @type {FileSystemEntry[]} */
    const batch = await new Promise((resolve, reject) => reader.readEntries(resolve, reject));
    if (batch.length === 0) return found.flat();
    found.push(...await Promise.all(batch.map(walk)));
  }
}

/** @param {Iterable<File>} files @returns {Picked[]} */
const picked = (files) => [...files].map((file) => ({ path: file.webkitRelativePath || file.name, file }));

/** @param {DataTransfer} transfer */
async function dropped(transfer) {
  const entries = [...transfer.items].flatMap((item) => item.webkitGetAsEntry() ?? []);
  return entries.length ? (await Promise.all(entries.map(walk))).flat() : picked(transfer.files);
}

/** @param {() => void} onchange */
export function dropZone(onchange) {
  const draft = crypto.randomUUID();
  /** @type {Map<string, {files: number, bytes: number}>} By the name at the top of their path. */
  const inputs = new Map();
  const list = h("ul"), status = h("p", { className: "faint", "aria-live": "polite" });
  let folder = "", uploading = Promise.resolve();

  function changed() {
    fill(list, [...inputs].map(([name, { files, bytes }]) =>
      h("li", { className: "row" }, h("code", {}, name),
        faint(files > 1 && `${counted(files, "file")}, `, size(bytes)),
        button("Remove", () => (inputs.delete(name), changed()), "quiet"))));
    onchange();
  }

  /** Several of these share one queue.
   * @param {Iterable<Picked>} queue */
  async function copyFrom(queue) {
    for (const { path, file } of queue) {
      for (let offset = 0; offset === 0 || offset < file.size; offset += PART_BYTES) {
        status.textContent = `Copying ${path}: ${size(offset)} of ${size(file.size)}`;
        const request = { method: "PUT", body: file.slice(offset, offset + PART_BYTES, "application/octet-stream") };
        const response = await send(`uploads/${draft}/${escapePath(path)}?offset=${offset}`, request);
        folder = (await response.json()).folder;
      }
    }
  }

  /** @param {Picked[]} files */
  async function upload(files) {
    const queue = files.values(), added = new Map();
    const copies = Array.from({ length: UPLOADS_AT_ONCE }, () => copyFrom(queue));
    await Promise.allSettled(copies).then(() => Promise.all(copies));
    for (const { path, file } of files) {
      const [top] = path.split("/");
      const sum = added.get(top) ?? { files: 0, bytes: 0 };
      added.set(top, { files: sum.files + 1, bytes: sum.bytes + file.size });
    }
    added.forEach((sum, top) => inputs.set(top, sum));
    status.textContent = "";
    changed();
  }

  /** @param {Picked[] | Promise<Picked[]>} files */
  function add(files) {
    uploading = uploading.then(() => files).then(upload).catch((error) => {
      status.textContent = `Not added: ${messageOf(error)}`;
    });
  }

  /** @param {string} label @param {boolean} webkitdirectory */
  function chooser(label, webkitdirectory) {
    const input = h("input", { type: "file", multiple: true, hidden: true, webkitdirectory });
    input.onchange = () => (add(picked(input.files ?? [])), (input.value = ""));
    return [input, button(label, () => input.click())];
  }

  const element = h("div", { className: "drop" },
    h("div", { className: "row" }, "Drop inputs here, or",
      chooser("Choose files", false), chooser("Choose a folder", true)),
    list, status);
  element.ondragover = (event) => (event.preventDefault(), element.classList.add("over"));
  element.ondragleave = () => element.classList.remove("over");
  element.ondrop = (event) => {
    event.preventDefault();
    element.classList.remove("over");
    if (event.dataTransfer) add(dropped(event.dataTransfer));
  };
  return {
    element,
    names: () => [...inputs.keys()],
    folder: () => folder,
    settled: () => uploading,
    discard: () => call("DELETE", `uploads/${draft}`),
  };
}
