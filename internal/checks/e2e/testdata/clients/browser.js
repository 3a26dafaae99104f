import { chromium } from "playwright-core";

export const url = process.env.HEARTH_URL;

// launchBrowser starts Chromium, which can reach loopback and nothing else.
export function launchBrowser() {
  return chromium.launch({
    executablePath: process.env.CHROMIUM,
    args: ["--no-proxy-server", "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1"],
  });
}

// newProfile returns a context with storage of its own. refused lists what its pages tried to reach beyond loopback.
export async function newProfile(browser) {
  const context = await browser.newContext({ viewport: { width: 1280, height: 800 }, locale: "en-US", timezoneId: "Europe/Helsinki" });
  const refused = [];
  await context.route((address) => address.hostname !== "127.0.0.1", (route) => {
    refused.push(route.request().url());
    return route.abort();
  });
  return { context, refused };
}

export function screenshot(page, name) {
  return process.env.HEARTH_TEST_SCREENSHOTS && page.screenshot({ path: `${process.env.HEARTH_TEST_SCREENSHOTS}/${name}.png` });
}

export async function openPage(t) {
  const browser = await launchBrowser();
  t.after(() => browser.close());
  const { context, refused } = await newProfile(browser);
  const page = await context.newPage();
  return { page, refused, shot: (name) => screenshot(page, name) };
}
