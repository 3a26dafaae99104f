// An action happens once, in the session that it was meant for, and never over data that the user has not seen.
import assert from "node:assert/strict";
import test from "node:test";
import { openConsole, wholeFile } from "./driver.js";
import { startLab } from "./servers.js";

const lab = await startLab(wholeFile);

test("a double-click on Delete or Forget removes one item", async (t) => {
  const ada = lab.user("lab", "ada");
  for (const id of ["first", "second"]) await ada.create(id);
  await ada.create("open", { a: 1, b: 2, c: 3 });
  for (const text of ["Keeps bees.", "Keeps hens."]) await ada.call("POST", "/memory", { text });
  const ui = await openConsole(t, ada.at("open"));
  const writes = ui.writes();

  await ui.doubleClick(ui.button("Delete second"), () => ui.lacks("#sessions li", "second"));
  await ui.doubleClick(ui.button("Delete a"), () => ui.button("Delete a").waitFor({ state: "detached" }));
  await ui.tab("Memory");
  await ui.sees("#panel", "Keeps");
  await ui.doubleClick(ui.button("Forget").first(), () => ui.button("Forget").nth(1).waitFor({ state: "detached" }));
  await ui.polled();
  assert.equal(writes.length, 3, writes.join());
  assert.deepEqual(await ada.sessions(), ["open", "first"]);
  assert.deepEqual((await ada.get("open")).state, { b: 2, c: 3 });
  assert.equal((await ada.call("GET", "/memory")).memories.length, 1);
});

test("Enter acts once, whether it is pressed twice or held down", async (t) => {
  const bo = lab.user("lab", "bo");
  await bo.create("s", { a: 1, b: 2 });
  await bo.say("s", "one");
  const ui = await openConsole(t, bo.at("s"));
  const writes = ui.writes();
  await ui.button("Delete a").focus();
  const release = await ui.hold(/s\?recent=0/);
  await ui.page.keyboard.press("Enter");
  await ui.page.keyboard.press("Enter");
  release();
  await ui.button("Delete a").waitFor({ state: "detached" });
  await ui.page.keyboard.press("Enter");
  await ui.polled();
  assert.deepEqual(writes, ["PATCH s"]);

  // Rewind hands the focus to Undo, which a key that is still down would press.
  await ui.button("Rewind").focus();
  await ui.page.keyboard.down("Enter");
  await ui.page.locator("#undo[aria-disabled=false]:focus").waitFor();
  await ui.page.keyboard.down("Enter");
  await ui.polled();
  assert.deepEqual(writes, ["PATCH s", "POST rewind"]);
});

test("a double-click on Edit, on its Send, or on Fork acts once", async (t) => {
  const cy = lab.user("lab", "cy");
  await cy.say("s", "one");
  await cy.say("s", "two");
  const ui = await openConsole(t, cy.at("s"));
  await ui.button("Edit", ui.turn("two")).dblclick();
  assert.equal(await ui.field("Edited message").count(), 1);
  await ui.page.keyboard.press("End");
  await ui.page.keyboard.type(" more");
  await ui.click("Edit", ui.turn("two"));
  await ui.holds("Edited message", "two more");

  // The guard must hold for two clicks that the browser does not count as a double-click.
  const twice = (button) => button.evaluate((element) => [element.click(), element.click()]);
  await twice(ui.button("Rewind and send"));
  await ui.sees(".turn", "Heard: two more");
  await ui.idle();
  assert.deepEqual((await cy.said("s")).slice(4), ["two more", "Heard: two more"]);

  await twice(ui.button("Fork", ui.turn("two more")));
  await ui.sees("[aria-current=true]", "Fork of");
  await ui.open(/^s/);
  await ui.button("Fork", ui.turn("two more")).dblclick();
  await ui.lacks(".turn", "two more");
  await ui.polled();
  assert.equal((await cy.sessions()).length, 3);
});

test("a fork whose reply was lost is not made again", async (t) => {
  const di = lab.user("lab", "di");
  await di.say("s", "one");
  const ui = await openConsole(t, di.at("s"));
  await ui.loseReply(/\/fork/);
  await ui.click("Fork");
  await ui.sees("#problems", "did not answer");
  await ui.page.locator(".actions [aria-disabled=true]").first().waitFor({ state: "detached" });
  await ui.click("Fork");
  await ui.sees("[aria-current=true]", "Fork of");
  assert.equal((await di.sessions()).length, 2);
});

test("a key's form stays with its session", async (t) => {
  const ed = lab.user("lab", "ed");
  await ed.create("one", { colour: "red" });
  await ed.create("two", { colour: "blue" });
  const ui = await openConsole(t, ed.at("one"));
  await ui.click("Edit colour");
  await ui.field("Value").fill('"green"');
  await ui.page.evaluate((address) => (location.href = address), ed.at("two")); // The field still has the focus.
  await ui.sees("#panel pre", "blue");
  assert.equal(await ui.field("Value").count(), 0);

  await ui.page.goBack();
  await ui.page.reload();
  await ui.holds("Value", '"green"');
  const release = await ui.hold(/one\?recent=0/);
  await ui.click("Save");
  await ui.open("two");
  const saved = ui.page.waitForResponse((response) => response.request().method() === "PATCH");
  release();
  await saved;
  assert.deepEqual([(await ed.get("one")).state, (await ed.get("two")).state], [{ colour: "green" }, { colour: "blue" }]);
});

test("a second tab follows the chat, the state and the list", async (t) => {
  const flo = lab.user("lab", "flo");
  await flo.say("s", "one", { "user:city": "Oulu" });
  const ui = await openConsole(t, flo.at("s"));
  const second = await ui.anotherTab();
  await second.sees(".turn", "Heard: one");
  await ui.send("wait");
  await second.button("Stop").waitFor();
  assert.deepEqual(await second.texts(".said.user"), ["one", "wait"]);
  await lab.gate.release();
  await second.sees(".turn", "Waited.");
  await second.idle();

  await flo.create("elsewhere", { "user:city": "Tartu" });
  await second.sees("#panel pre", "Tartu");
  await second.sees("#sessions a", "elsewhere");

  await second.click("Edit", second.turn("wait"));
  await second.field("Edited message").fill("not lost");
  await ui.click("Rewind", ui.turn("wait"));
  await second.lacks(".turn", "Waited.");
  await second.click("Send as a new message");
  await ui.sees(".turn", "Heard: not lost");

  await flo.call("DELETE", "/sessions/s");
  await second.sees("#log", "no such session");
});

test("a session that is deleted and made again between two polls is read anew", async (t) => {
  const jo = lab.user("lab", "jo");
  await jo.say("s", "old");
  const ui = await openConsole(t, jo.at("s"));
  await ui.sees(".turn", "Heard: old");
  const release = await ui.holdPolls();
  await jo.call("DELETE", "/sessions/s");
  await jo.say("s", "new one");
  await jo.say("s", "new two");
  release();
  await ui.sees(".turn", "Heard: new two");
  assert.deepEqual(await ui.texts(".said.user"), ["new one", "new two"]);
});

test("an edit keeps its indentation and its file, even if the rewind's reply is lost", async (t) => {
  const kim = lab.user("lab", "kim");
  const ui = await openConsole(t, kim.at());
  await ui.page.locator("#files").setInputFiles({ name: "plan.txt", mimeType: "text/plain", buffer: Buffer.from("hello") });
  await ui.sees("#attached", "plan.txt");
  await ui.say("read");
  await ui.click("Edit");
  await ui.field("Edited message").fill("  again");
  await ui.loseReply(/\/rewind/);
  await ui.click("Rewind and send");
  await ui.page.locator("button[aria-disabled=false]", { hasText: "Send as a new message" }).click();
  await ui.sees(".turn", /Heard:\s+again/);
  assert.deepEqual(await ui.texts(".said.user > *"), ["  again", "File: plan.txt (5 bytes)"]);
});

test("an edit of a value that has changed says so, and replaces it only when told to", async (t) => {
  const gil = lab.user("lab", "gil");
  await gil.create("s", { notes: ["a"], gone: 1 });
  const ui = await openConsole(t, gil.at("s"));
  await ui.click("Edit notes");
  await ui.field("Value").fill('["a", "mine"]');

  // The change comes between two polls, so only the look before the write can find it.
  const release = await ui.holdPolls();
  await gil.patch("s", { notes: ["a", "theirs"], gone: 2 });
  await ui.click("Save");
  await ui.sees("#panel .error", "not saved");
  await ui.click("Delete gone");
  await ui.sees("#problems", "gone has just changed");
  release();
  await ui.sees(".conflict", "theirs");
  await ui.holds("Value", '["a", "mine"]');
  assert.deepEqual((await gil.get("s")).state, { notes: ["a", "theirs"], gone: 2 });
  await ui.shot("conflict");
  await ui.click("Save mine anyway");
  await ui.field("Value").waitFor({ state: "detached" });
  assert.deepEqual((await gil.get("s")).state.notes, ["a", "mine"]);

  await ui.click("Edit gone");
  await gil.call("PATCH", "/sessions/s", { stateOps: [{ op: "delete", key: "gone" }] });
  await ui.sees(".conflict", "has been deleted");
});

test("a new key does not replace a shared one that a new session cannot show yet", async (t) => {
  const hal = lab.user("lab", "hal");
  await hal.create("s", { "user:city": "Oulu" });
  const ui = await openConsole(t, hal.at());
  await ui.click("Add a key");
  await ui.field("Key").fill("user:city");
  await ui.field("Value").fill('"Riga"');
  await ui.click("Save");
  await ui.sees(".conflict", /has a value already.*Oulu/);
  assert.equal((await hal.get("s")).state["user:city"], "Oulu");
});

test("the advice for a value that is not JSON fits the mistake, and no digit is lost", async (t) => {
  const ivo = lab.user("lab", "ivo");
  await ivo.create("s", { constructor: 1 });
  const ui = await openConsole(t, ivo.at("s"));
  await ui.click("Edit constructor");
  for (const [typed, advice] of [
    ["many words", 'put it in double quotes: "many words"'],
    ['{"a": 1,}', "line 1 column 9"],
    ["[1, 2", "position 5"],
    ["{'a': 1}", "straight double quotes"],
    ["“curly”", "straight double quotes"],
    ["True", "small letters"],
    ["1,5", "as in 1234.5"],
    [" ", "empty"],
  ]) {
    await ui.field("Value").fill(typed);
    await ui.click("Save");
    await ui.sees("#panel .error", advice);
    assert.equal((await ui.find("#panel .error").textContent()).includes("If it is text"), typed === "many words");
  }
  await ui.field("Value").fill("[9007199254740993, 0.12345678901234567890123, 1.0]");
  await ui.click("Save");
  await ui.sees("#panel pre", /9007199254740993,\s*0.12345678901234567890123,\s*1\.0/);
});

test("--initial-state leaves a shared key that the user has changed", async (t) => {
  const server = await startLab(t, ["--initial-state", '{"user:city":"Oulu","step":1}']);
  const ui = await openConsole(t, server.user("lab", "ada").at());
  await ui.say("one");
  await ui.click("Edit user:city");
  await ui.field("Value").fill('"Tartu"');
  await ui.click("Save");
  await ui.sees("#panel pre", "Tartu");
  await ui.click("New session");
  await ui.say("two");
  assert.deepEqual(await ui.texts("#panel pre"), ["1", '"Tartu"']);
});
