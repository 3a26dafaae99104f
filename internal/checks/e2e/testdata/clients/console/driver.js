// Drives the console as a user would. A test also fails if its page throws, breaks its policy, or reaches for another host.
import assert from "node:assert/strict";
import { after } from "node:test";
import { launchBrowser, newProfile, screenshot } from "../browser.js";
import { eventually } from "./servers.js";

const browser = await launchBrowser();
after(() => browser.close());

// wholeFile is in place of a test, for a server that all the tests of a file share.
export const wholeFile = { after };

export async function openConsole(t, address) {
  const { context, refused } = await newProfile(browser);
  const errors = [];
  context.on("weberror", (error) => errors.push(error.error().stack));
  context.on("console", (message) => /Content Security Policy/.test(message.text()) && errors.push(message.text()));
  t.after(async () => {
    if (!t.passed) for (const page of context.pages()) t.diagnostic(await page.locator("body").innerText().then(JSON.stringify));
    await context.close();
    assert.deepEqual([...errors, ...refused], []);
  });
  return openTab(context, address);
}

async function openTab(context, address) {
  const page = await context.newPage();
  page.on("dialog", (dialog) => dialog.accept());
  const find = (where, text) => page.locator(where).filter({ hasText: text }).first();
  const ui = {
    page,
    find,
    anotherTab: (at = page.url()) => openTab(context, at),
    shot: (name) => screenshot(page, name),
    sees: (where, text) => find(where, text).waitFor(),
    lacks: (where, text) => find(where, text).waitFor({ state: "detached" }),
    texts: (where) => page.locator(where).allTextContents(),
    button: (name, within = page) => within.getByRole("button", { name, exact: true }),
    click: (name, within = page) => ui.button(name, within).click(),
    field: (name, within = page) => within.getByLabel(name, { exact: true }),
    holds: (name, value) => eventually(async () => assert.equal(await ui.field(name).inputValue(), value)),
    tab: (name) => page.getByRole("tab", { name, exact: true }).click(),
    open: (title) => find("#sessions a", title).click(),
    turn: (text) => find(".turn", text),
    card: (text) => find("#panel .card", text),
    session: () => new URLSearchParams(new URL(page.url()).hash.slice(1)).get("session"),
    idle: () => page.locator("#log[aria-busy=false]:not(:has(.outgoing))").waitFor(),
    async send(text) {
      await ui.field("Message").fill(text);
      await page.keyboard.press("Enter");
    },
    async say(text, answer = `Heard: ${text}`) {
      await ui.send(text);
      await ui.sees(".turn:nth-last-child(1 of :has(.user)) .said:not(.user)", answer);
      await ui.idle();
    },
    // doubleClick waits between its two clicks, until the first has had its effect on the page.
    async doubleClick(target, between) {
      await target.hover();
      await page.mouse.down({ clickCount: 1 });
      await page.mouse.up({ clickCount: 1 });
      await between();
      await page.mouse.down({ clickCount: 2 });
      await page.mouse.up({ clickCount: 2 });
    },
    // writes collects the requests that change something, from now on.
    writes() {
      const made = [];
      page.on("request", (request) => request.method() !== "GET" && made.push(`${request.method()} ${new URL(request.url()).pathname.split("/").at(-1)}`));
      return made;
    },
    // polled waits until the page has twice found its session unchanged. What a click was going to send has gone by then.
    async polled() {
      const isQuiet = async (response) => /sessions\/[^/]+\?after=/.test(response.url()) && (await response.text()).includes('"events":[]');
      await page.waitForResponse(isQuiet);
      await page.waitForResponse(isQuiet);
    },
    // hold keeps the page's requests to an address from the server, until the function that it returns is called.
    async hold(pattern, onHeld = () => {}) {
      let release;
      const released = new Promise((resolve) => (release = resolve));
      await page.route(pattern, async (route) => {
        onHeld();
        await released;
        await route.fallback();
      });
      return release;
    },
    // holdPolls returns once the page's next look at its session is held, so that no earlier one is still under way.
    async holdPolls() {
      let onHeld;
      const held = new Promise((resolve) => (onHeld = resolve));
      const release = await ui.hold(/sessions\/[^/]+\?after=/, onHeld);
      await held;
      return release;
    },
    // loseReply lets the next request to an address reach the server, and drops its reply.
    loseReply: (pattern) => page.route(pattern, (route) => route.fetch().then(() => route.abort()), { times: 1 }),
  };
  await page.goto(address);
  await page.locator("#message").waitFor();
  return ui;
}
