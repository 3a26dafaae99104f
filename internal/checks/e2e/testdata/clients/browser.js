import { chromium } from "playwright-core";

export const url = process.env.HEARTH_URL;

// openPage starts Chromium, which can reach loopback and nothing else. refused lists what it tried beyond that.
export async function openPage(t) {
  const browser = await chromium.launch({
    executablePath: process.env.CHROMIUM,
    args: ["--no-proxy-server", "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1"],
  });
  t.after(() => browser.close());
  const page = await browser.newPage({ viewport: { width: 1280, height: 800 } });
  const refused = [];
  await page.route((address) => address.hostname !== "127.0.0.1", (route) => {
    refused.push(route.request().url());
    return route.abort();
  });
  const shot = (name) => process.env.HEARTH_TEST_SCREENSHOTS && page.screenshot({ path: `${process.env.HEARTH_TEST_SCREENSHOTS}/${name}.png` });
  return { page, refused, shot };
}
