// page_load.mjs URL...: prints, for each, the seconds that three fresh loads took to show all its data.
import { openBrowser } from "../tests/system/browser.mjs";

const SAMPLES = 3;
// Noted inside the page, so that the time between two looks from here does not count.
const WATCHER = `new MutationObserver(() => {
  if (document.querySelector("main h1") && !document.querySelector(".live:empty"))
    window.shownMs ??= performance.now();
}).observe(document, { childList: true, subtree: true })`;

const browser = await openBrowser(`${process.cwd()}/profile`);

async function loadSeconds(url) {
  await browser.visit("about:blank");
  await browser.visit(url);
  await browser.until(url, () => browser.value("window.shownMs"));
  return (await browser.value("window.shownMs")) / 1000;
}

try {
  await browser.send("Page.addScriptToEvaluateOnNewDocument", { source: WATCHER });
  const times = [];
  for (const url of process.argv.slice(2)) {
    times.push([]);
    while (times.at(-1).length < SAMPLES) times.at(-1).push(await loadSeconds(url));
  }
  console.log(JSON.stringify(times));
} finally {
  await browser.close();
}
