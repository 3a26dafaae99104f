// Every view works by keyboard, in a narrow window and in dark mode.
import assert from "node:assert/strict";
import test from "node:test";
import axe from "axe-core";
import { openConsole, wholeFile } from "./driver.js";
import { eventually, startLab } from "./servers.js";

const lab = await startLab(wholeFile, ["--memory-model", "gemini-3.8-flash"]);
const LONG = "unbroken".repeat(20);

// furnish gives a user something in every view, with texts that are hard to fit.
async function furnish(name) {
  const user = lab.user("lab", name);
  await user.say("s", "I live in Oulu", { [`key_${LONG}`]: [LONG], colour: "red", __session_metadata__: { displayName: LONG } });
  await user.say("s", `say | ${LONG} | b |\n|---|---|\n| 1 | [link](https://example.com) |\n\n\`\`\`\n${LONG}\n\`\`\``);
  await user.call("POST", "/sessions/s/end");
  await user.say("s", "note");
  await user.call("POST", "/sessions/s/artifacts", { filename: `${LONG}.csv`, artifact: { text: `${LONG},b\n1,2` } });
  await user.call("POST", "/sessions/s/runs", { delaySeconds: 3600, trigger: "reminder", newMessage: { parts: [{ text: LONG }] } });
  return user;
}

// What each tab shows when it has loaded, and the button that opens its form.
const TABS = {
  State: [".card", "Add a key"],
  Trace: [".span"],
  Artifacts: [".sheet"],
  Runs: [".run", "Schedule a run"],
  Memory: [".card"],
  Facts: [".fact", "Correct"],
  Approvals: [".approval"],
  Usage: [".chart"],
};

// faultsOf lists what axe finds, and what does not fit the window or its column.
async function faultsOf(page) {
  const { violations } = await page.evaluate(() => window.axe.run({ resultTypes: ["violations"] }));
  const tooWide = await page.locator("html, #sessions, #title-bar, #log, #composer, #panel").evaluateAll((boxes) =>
    boxes.filter((box) => box.scrollWidth > box.clientWidth).map((box) => `#${box.id} is too wide`));
  const faults = violations.filter(({ tags }) => !tags.includes("best-practice"));
  return [...faults.flatMap(({ id, nodes }) => nodes.map(({ html }) => `${id}: ${html.slice(0, 200)}`)), ...tooWide];
}

for (const [width, colorScheme] of [[1280, "light"], [340, "dark"]]) {
  test(`every view fits and can be read at ${width} pixels, in ${colorScheme} mode`, async (t) => {
    const user = await furnish(colorScheme);
    const ui = await openConsole(t, user.at("s"));
    await ui.page.setViewportSize({ width, height: 720 });
    await ui.page.emulateMedia({ colorScheme });
    await ui.page.evaluate(axe.source);
    const column = (name) => width < 940 && ui.click(name);
    const check = async (name) => {
      await ui.page.locator("[aria-disabled=true]").first().waitFor({ state: "detached" });
      await ui.shot(`${colorScheme}-${name}`);
      assert.deepEqual(await faultsOf(ui.page), [], name);
    };
    const background = await ui.page.evaluate(() => getComputedStyle(document.body).backgroundColor);
    assert.equal(parseInt(background.match(/\d+/)[0]) < 64, colorScheme === "dark");

    await ui.click("Bad", ui.turn("Oulu"));
    await ui.click("Comment");
    await ui.click("Rename");
    await ui.page.route("**/run_sse", (route) => route.abort());
    await ui.send(LONG);
    await ui.button("Try again").waitFor();
    await check("Chat");
    await column("Sessions");
    await check("Sessions");
    await column("Inspect");
    for (const [tab, [content, opener]] of Object.entries(TABS)) {
      await ui.tab(tab);
      await ui.sees(`#panel ${content}`);
      if (opener) await ui.click(opener);
      await check(tab);
    }
  });
}

test("the Theme button overrides the system's choice, and is remembered", async (t) => {
  const ui = await openConsole(t, lab.user("lab", "theme").at());
  await ui.click("Theme");
  await ui.page.reload();
  await ui.sees(".welcome");
  assert.equal(await ui.page.evaluate(() => getComputedStyle(document.documentElement).colorScheme), "dark");
});

// keyboardOf uses a page with keys alone.
function keyboardOf({ page }) {
  const focused = () => page.evaluate(() => {
    const element = document.activeElement;
    const isLabelledByText = element.matches("button, a, summary");
    return element.ariaLabel ?? element.labels?.[0]?.textContent ?? (isLabelledByText ? element.textContent : element.id || element.className || "nothing");
  });
  const keys = {
    press: (key) => page.keyboard.press(key),
    type: (text) => page.keyboard.type(text),
    isOn: (name) => eventually(async () => assert.equal(await focused(), name)),
    async tabTo(name, key = "Tab") {
      for (let presses = 0; !(await focused()).startsWith(name); presses++) {
        assert.ok(presses < 120, `Tab never reaches ${name}`);
        await page.keyboard.press(key);
      }
    },
    async use(name, key) {
      await keys.tabTo(name, key);
      await page.keyboard.press("Enter");
    },
  };
  return keys;
}

test("the chat works by keyboard, and no action loses the focus", async (t) => {
  const ui = await openConsole(t, lab.user("lab", "keys").at());
  const keys = keyboardOf(ui);
  const back = "Shift+Tab";
  await keys.use("New session");
  await keys.isOn("Message");
  await keys.type("one");
  await keys.use("Send");
  await keys.isOn("Message");
  await ui.idle();
  await keys.type("refund\n");
  await ui.sees(".approval");
  await ui.idle();
  await keys.use("Approve", back);
  await keys.isOn("Message");
  await lab.gate.entered();
  await keys.use("Stop");
  await ui.idle();
  await keys.isOn("Message");

  await keys.use("Good", back);
  await ui.sees("[aria-pressed=true]", "Good");
  await keys.isOn("Good");
  await keys.use("Comment");
  await keys.type("Fine");
  await keys.use("Save");
  await keys.isOn("Comment");
  await keys.use("Edit", back);
  await keys.isOn("Edited message");
  await keys.press("Escape");
  await keys.isOn("Edit");
  await keys.use("Rewind");
  await keys.isOn("Undo");
  await ui.page.locator("#undo[aria-disabled=false]").waitFor();
  await keys.press("Enter");
  await ui.sees(".approval");

  await keys.use("Rename", back);
  await keys.press("Control+A");
  await keys.type("Named\n");
  await keys.isOn("Rename");
  await keys.use("Save as eval case");
  await Promise.all([ui.page.waitForEvent("download"), keys.press("Enter")]);
  await keys.isOn("Save as eval case");
  await keys.use("Fork");
  await ui.sees("[aria-current=true]", "Fork of Named");
  await keys.isOn("Conversation");

  await keys.tabTo("Search sessions", back);
  await keys.type("fork");
  await ui.sees("#sessions li:only-child", "Fork of");
  await keys.use("Delete Fork of Named");
  await keys.isOn("Sessions");
});

test("each tab works by keyboard in a narrow window, and no action loses the focus", async (t) => {
  const user = await furnish("narrow");
  const ui = await openConsole(t, user.at("s"));
  await ui.page.setViewportSize({ width: 375, height: 700 });
  const keys = keyboardOf(ui);
  let open = "State";
  const next = async (tab) => {
    await keys.tabTo(open, "Shift+Tab");
    await keys.press("ArrowRight");
    await keys.isOn(tab);
    await ui.sees(`#panel ${TABS[tab][0]}`);
    open = tab;
  };
  await keys.use("Inspect");
  await keys.use("Edit colour", "Shift+Tab");
  await keys.press("Control+A");
  await keys.type('"blue"');
  await keys.use("Save");
  await keys.isOn("Edit colour");
  await keys.use("Delete colour");
  await keys.isOn("panel");
  await keys.use("Add a key");
  await keys.type("size");
  await keys.press("Tab");
  await keys.type("3");
  await keys.use("Save");
  await keys.isOn("Add a key");

  await next("Trace");
  await keys.use("The whole request");
  await ui.sees("#panel pre", '"contents"');
  await next("Artifacts");
  await keys.tabTo("Download");
  await Promise.all([ui.page.waitForEvent("download"), keys.press("Enter")]);

  await next("Runs");
  await keys.use("Cancel run");
  await keys.isOn("card run");
  await keys.use("Schedule a run", "Shift+Tab");
  await keys.type("later");
  await keys.tabTo("Seconds");
  await keys.type("900\n");
  await keys.isOn("Schedule a run");

  await next("Memory");
  await keys.use("End this session");
  await ui.sees("#panel [role=status]", "Saved");
  await keys.isOn("End this session");
  await keys.tabTo("Search memories");
  await keys.type("note\n");
  await ui.sees("#panel .badge", "score");
  await keys.isOn("Search memories");
  await keys.use("Forget");
  await keys.isOn("panel");

  await next("Facts");
  await keys.use("Add a fact");
  await keys.type("Keeps bees.");
  await keys.use("Add");
  await keys.isOn("Add a fact");
  await keys.use("Source message");
  await keys.isOn("linked");
  await keys.use("Inspect");

  await next("Approvals");
  await keys.use("Decline");
  await keys.isOn("panel");
  await next("Usage");
  await keys.use("All users");
  await ui.sees("#panel [aria-pressed=true]", "All users");
  await keys.isOn("All users");
});
