// No message is lost, doubled or sent to another session.
import assert from "node:assert/strict";
import test from "node:test";
import { openConsole, wholeFile } from "./driver.js";
import { eventually, startLab } from "./servers.js";

const lab = await startLab(wholeFile);
const plan = { name: "plan.txt", mimeType: "text/plain", buffer: Buffer.from("hello") };

test("a message that the model fails on stays, with Try again, across a reload", async (t) => {
  const server = await startLab(t);
  await server.kill();
  await server.start("--fault-model-cut", "1");
  const ada = server.user("lab", "ada");
  const ui = await openConsole(t, ada.at());
  await ui.send("first words");
  await ui.button("Try again").waitFor();
  await ui.page.reload();
  await ui.sees(".turn", "first words");
  await ui.button("Try again").waitFor();
  assert.deepEqual(await ui.texts(".said.user"), ["first words"]);
  await ui.shot("failed");

  await server.kill();
  await server.start();
  await ui.click("Try again");
  await ui.sees(".turn", "Heard: first words");
  await ui.idle();
  assert.deepEqual(await ada.said(ui.session()), ["first words", "Heard: first words"]);
});

test("a message and its file wait in the browser while the server is away", async (t) => {
  const server = await startLab(t);
  const ada = server.user("lab", "ada");
  const ui = await openConsole(t, ada.at());
  await ui.page.locator("#files").setInputFiles([{ name: "empty.txt", mimeType: "text/plain", buffer: Buffer.from("") }, plan]);
  await ui.sees("#problems", "empty.txt is empty");
  await ui.sees("#attached", "plan.txt");
  await server.kill();
  await ui.send("read this");
  await ui.sees("#log .error", "Is hearth dev still running?");
  await ui.sees("#problems", "The server does not answer");
  const session = ui.session();

  await server.start();
  const later = await ui.anotherTab(ada.at());
  await ui.page.close();
  await later.sees("#sessions a", "Not sent yet");
  await later.open("read this");
  await later.sees(".said.user", "plan.txt");
  await later.click("Try again");
  await later.sees(".turn", "Heard: read this");
  await later.idle();
  const { events } = await ada.get(session);
  assert.deepEqual(events[0].content.parts.map((part) => part.text ?? atob(part.inlineData.data)), ["read this", "hello"]);
  assert.equal(events.length, 2);
});

test("Try again resumes a turn whose server was killed", async (t) => {
  const server = await startLab(t, ["--lease", "1s"]);
  const ada = server.user("lab", "ada");
  const ui = await openConsole(t, ada.at());
  await ui.send("wait");
  await server.gate.entered();
  await server.kill();
  await ui.button("Try again").waitFor();
  await server.start();
  await ui.page.reload();
  await ui.click("Try again");
  await server.gate.release();
  await ui.sees(".turn", "Waited.");
  assert.deepEqual(await ada.said(ui.session()), ["wait", "Waited."]);
});

test("a lost reply is replayed, and a reload in a turn leaves nothing to try again", async (t) => {
  const bo = lab.user("lab", "bo");
  const ui = await openConsole(t, bo.at());
  await ui.loseReply("**/run_sse");
  await ui.send("once");
  await ui.click("Try again");
  await ui.idle();

  await ui.send("wait");
  await lab.gate.entered();
  await ui.page.reload();
  await ui.button("Stop").waitFor();
  await lab.gate.release();
  await ui.sees(".turn", "Waited.");
  await ui.idle();
  assert.deepEqual(await bo.said(ui.session()), ["once", "Heard: once", "wait", "Waited."]);
});

test("a message that has failed can be edited, and one typed again is sent once", async (t) => {
  const cy = lab.user("lab", "cy");
  await cy.say("s", "yes");
  const ui = await openConsole(t, cy.at("s"));
  await ui.sees(".turn", "Heard: yes");
  await ui.page.route("**/run_sse", (route) => route.abort(), { times: 2 });
  await ui.send("tpyo");
  await ui.button("Try again").waitFor();
  await ui.field("Message").fill("and more");
  await ui.click("Edit", ui.find(".outgoing"));
  await ui.holds("Message", "tpyo\n\nand more");

  await ui.send("yes");
  await ui.button("Try again").waitFor();
  await ui.polled();
  assert.deepEqual(await ui.texts(".said.user"), ["yes", "yes"], "an earlier message with the same words must not pass for this one");
  await ui.send("yes");
  await ui.idle();
  assert.deepEqual(await cy.said("s"), ["yes", "Heard: yes", "yes", "Heard: yes"]);
});

test("a failure says what to do, and the turn goes on once that is done", async (t) => {
  const ui = await openConsole(t, lab.user("needy", "ada").at());
  await ui.send("hello");
  await ui.sees("#log .error", "Add the key in the State tab");
  await ui.click("Add a key");
  await ui.field("Key").fill("shop");
  await ui.field("Value").fill('"Lamps"');
  await ui.click("Save");
  await ui.sees("#panel pre", "Lamps");
  await ui.polled();
  await ui.click("Try again");
  await ui.sees(".turn", "Welcome to Lamps.");
});

test("a first message goes to its own session, whatever is opened next", async (t) => {
  const di = lab.user("lab", "di");
  await di.say("other", "earlier");
  const ui = await openConsole(t, di.at());
  const release = await ui.hold(/run_sse|sessions$/);
  await ui.send("first");
  const session = ui.session();
  await ui.open("other");
  await ui.sees(".turn", "Heard: earlier");
  release();
  await eventually(async () => assert.deepEqual(await di.said(session), ["first", "Heard: first"]));
  assert.deepEqual(await ui.texts(".said.user"), ["earlier"]);
  assert.equal(ui.session(), "other");
  await ui.open("first");
  await ui.sees(".turn", "Heard: first");
});

test("messages sent during a turn follow it in order, and wait if one before them fails", async (t) => {
  const ed = lab.user("lab", "ed");
  const ui = await openConsole(t, ed.at());
  for (const text of ["wait", "two", "three"]) await ui.send(text);
  await ui.sees(".turn", "call wait");
  assert.deepEqual(await ui.texts(".said.user"), ["wait", "two", "three"]);
  await ui.page.route("**/run_sse", (route) => route.abort(), { times: 1 });
  await lab.gate.release();
  await ui.sees("#log .error", "the message before it failed");
  await ui.click("Try again", ui.find(".outgoing", "two"));
  await ui.click("Try again", ui.find(".outgoing", "three"));
  await ui.idle();
  assert.deepEqual(await ed.said(ui.session()), ["wait", "Waited.", "two", "Heard: two", "three", "Heard: three"]);
});

test("each session keeps its draft, across switches, reloads and tabs", async (t) => {
  const flo = lab.user("lab", "flo");
  await flo.create("one");
  await flo.create("two");
  const ui = await openConsole(t, flo.at("one"));
  await ui.field("Message").fill("half a thought");
  await ui.page.locator("#files").setInputFiles(plan);
  await ui.sees("#attached", "plan.txt");
  await ui.open("two");
  await ui.holds("Message", "");
  await ui.lacks("#attached", "plan.txt");
  await ui.click("New session");
  await ui.field("Message").fill("for a new one");
  await ui.open("one");
  await ui.holds("Message", "half a thought");

  const second = await ui.anotherTab();
  await second.holds("Message", "");
  await second.say("another thought");
  await ui.page.reload();
  await ui.holds("Message", "half a thought");
  await ui.sees("#attached", "plan.txt");

  // A suggestion starts the new session, and the draft goes with it.
  await ui.click("New session");
  await ui.click("hello");
  await ui.sees(".turn", "Heard: hello");
  await ui.holds("Message", "for a new one");
  await ui.click("New session");
  await ui.holds("Message", "");

  // A closed tab's message passes on whole, and not into one that is being written.
  await second.field("Message").fill("mine");
  await ui.page.close();
  await second.page.reload();
  await second.polled();
  await second.holds("Message", "mine");
  assert.deepEqual(await second.texts("#attached button"), []);
  await second.field("Message").fill("");
  await second.holds("Message", "half a thought");
  await second.sees("#attached", "plan.txt");
});

test("a tab that is reloaded while the server is away keeps its draft", async (t) => {
  const server = await startLab(t);
  const ada = server.user("lab", "ada");
  await ada.create("one");
  const ui = await openConsole(t, ada.at("one"));
  await ui.field("Message").fill("half a thought");
  await server.kill();
  await assert.rejects(ui.page.reload());
  await server.start();
  const second = await ui.anotherTab(ada.at());
  await second.sees("#sessions a", "one");
  await ui.page.goto(ada.at("one"));
  await ui.holds("Message", "half a thought");
});

test("deleting a session takes the draft that a closed tab left there", async (t) => {
  const user = lab.user("lab", "closer");
  await user.create("doomed");
  await user.create("open");
  const first = await openConsole(t, user.at("doomed"));
  await first.field("Message").fill("left behind");
  const ui = await first.anotherTab(user.at("open"));
  await first.page.close();
  await ui.polled();
  await ui.click("Delete doomed");
  await ui.lacks("#sessions a", "doomed");
  await eventually(async () => assert.doesNotMatch(await ui.page.evaluate(() => JSON.stringify(localStorage)), /left behind/));
  await ui.lacks("#sessions a", "left behind");
});

test("a session's name follows its first message, until somebody chooses one", async (t) => {
  const ui = await openConsole(t, lab.user("lab", "namer").at());
  const editTo = async (text) => {
    await ui.click("Edit", ui.turn());
    await ui.field("Edited message").fill(text);
    await ui.click("Rewind and send");
    await ui.sees(".turn", `Heard: ${text}`);
    await ui.idle();
  };
  await ui.page.route("**/run_sse", (route) => route.abort(), { times: 1 });
  await ui.send("discard me");
  await ui.click("Discard");
  await ui.say("tpyo");
  await ui.sees("#title-bar h2", "tpyo");
  await editTo("fixed");
  await ui.sees("#title-bar h2", "fixed");
  await ui.click("Rename");
  await ui.field("Session name").fill("Mine");
  await ui.click("Save");
  await ui.sees("#title-bar h2", "Mine");
  await editTo("again");
  assert.deepEqual(await ui.texts("#title-bar h2"), ["Mine"]);
});

test("Send waits for a file that is still being read", async (t) => {
  const jo = lab.user("lab", "jo");
  const ui = await openConsole(t, jo.at());
  await ui.field("Message").fill("with a file");
  await ui.page.evaluate(() => {
    const chosen = new DataTransfer();
    chosen.items.add(new File(["hello"], "plan.txt"));
    const input = document.getElementById("files");
    input.files = chosen.files;
    input.dispatchEvent(new Event("change"));
    document.getElementById("send").click();
  });
  await ui.sees(".turn .said.user", /with a file.*plan.txt/);
});

test("a failed message is not taken for a later one with the same words, and leaves a chosen name", async (t) => {
  const kim = lab.user("lab", "kim");
  await kim.create("s", { __session_metadata__: { pinned: true } });
  const ui = await openConsole(t, kim.at("s"));
  await ui.sees(".welcome");
  await ui.page.route("**/run_sse", (route) => route.abort(), { times: 1 });
  for (const content of ["first", "second"]) {
    await ui.page.locator("#files").setInputFiles({ ...plan, buffer: Buffer.from(content) });
    await ui.sees("#attached", "plan.txt");
    await ui.send("read this");
    await ui.sees("#sessions a", "A message has failed");
  }
  await ui.sees(".turn", "Heard: read this");
  await ui.send("next");
  await ui.sees(".turn", "Heard: next");
  await ui.click("Rename");
  await ui.field("Session name").fill("Mine");
  await ui.click("Save");
  await ui.polled();
  await ui.click("Try again");
  await ui.idle();
  const { events, state } = await kim.get("s");
  const files = events.flatMap((event) => event.content?.parts.flatMap((part) => part.inlineData?.data ?? []) ?? []);
  assert.deepEqual(files.map(atob), ["second", "first"]);
  assert.deepEqual(state, { __session_metadata__: { pinned: true, displayName: "Mine" } });
});

test("opening the page sends nothing: a crashed turn and the messages behind it wait for Try again", async (t) => {
  const server = await startLab(t, ["--lease", "1s"]);
  const ada = server.user("lab", "ada");
  const first = await openConsole(t, ada.at());
  await first.send("wait");
  await first.send("behind");
  await first.sees(".turn", "call wait");
  const ui = await first.anotherTab();
  const writes = ui.writes();
  await ui.sees(".outgoing", "behind");
  await ui.polled();
  assert.equal(await ui.page.locator("#log .error").count(), 0, "an open tab's messages have not failed");

  await first.page.close();
  await ui.sees(".outgoing", /behind.*The page was closed/);
  await server.kill();
  await server.start();
  await ui.sees("#log .error", "This turn did not finish");
  assert.deepEqual(writes, []);
  await ui.button("Try again").first().click();
  await server.gate.release();
  await ui.lacks("#log .error", "did not finish");
  await ui.click("Try again");
  await ui.idle();
  assert.deepEqual(await ada.said(ui.session()), ["wait", "Waited.", "behind", "Heard: behind"]);
});

test("a turn that failed while no page was open offers Try again, until another follows", async (t) => {
  const lee = lab.user("needy", "lee");
  const ui = await openConsole(t, lee.at());
  await ui.page.route("**/run_sse", (route) => route.fetch(), { times: 1 }); // The page never gets this reply.
  await ui.send("hello");
  await ui.sees(".turn", "The turn failed");
  await ui.page.reload();
  await ui.sees("#log .error", "shop");
  const second = await ui.anotherTab();
  await second.button("Try again").waitFor();
  await lee.say(ui.session(), "again", { shop: "Lamps" });
  await ui.idle();
  await second.idle();
});

test("the browser keeps no message of a user who was erased while it was closed", async (t) => {
  const max = lab.user("lab", "max");
  const first = await openConsole(t, max.at());
  await first.send("wait, in private");
  await lab.gate.entered();
  const kept = (tab) => tab.page.evaluate(() => JSON.stringify(localStorage));
  await eventually(async () => assert.match(await kept(first), /invocation/));
  await first.page.goto("about:blank");
  await max.call("DELETE", "");
  await first.page.goto(max.at());
  await eventually(async () => assert.doesNotMatch(await kept(first), /private/));
});

test("an erase during a turn takes its message too, though the model had not begun to answer", async (t) => {
  const server = await startLab(t, ["--fault-model-delay", "1m"]);
  const ada = server.user("lab", "ada");
  const ui = await openConsole(t, ada.at());
  await ui.send("in private");
  await ui.sees(".turn", "in private");
  await ui.polled();
  await ada.call("DELETE", "");
  await ui.sees("#log", "no such session");
  assert.doesNotMatch(await ui.page.evaluate(() => JSON.stringify(localStorage)), /private/);
});

test("the page still works while six turns are asked for", async (t) => {
  const server = await startLab(t);
  const ada = server.user("lab", "ada");
  const ui = await openConsole(t, ada.at());
  for (let i = 0; i < 6; i++) {
    await ui.click("New session");
    await ui.send(`wait ${i}`);
  }
  await ui.open("wait 0");
  await ui.sees(".turn", "call wait");
  await ui.click("Stop");
  await ui.sees(".notice", "cancelled");
  await ui.open("wait 4");
  await ui.sees(".turn", "call wait");
});

test("a double-click on Send or on a suggestion is one turn, which is not cancelled", async (t) => {
  const gil = lab.user("lab", "gil");
  const ui = await openConsole(t, gil.at());
  const writes = ui.writes();
  await ui.field("Message").fill("wait");
  await ui.doubleClick(ui.button("Send"), lab.gate.entered);
  await ui.click("Send"); // Nor does a slow second click find Stop there.
  await lab.gate.release();
  await ui.sees(".turn", "Waited.");
  await ui.doubleClick(ui.button("hello"), () => ui.sees(".turn", "Heard: hello").then(ui.idle));
  await ui.polled();
  assert.deepEqual(writes, ["POST sessions", "POST run_sse", "POST run_sse"]);
});

test("an approval is answered once, and Stop cancels its turn", async (t) => {
  const ui = await openConsole(t, lab.user("lab", "hal").at());
  const release = await ui.hold("**/run_sse");
  await ui.send("refund");
  await ui.sees("#sessions a", /refund.*\d/);
  await ui.click("Stop");
  await ui.sees("#problems", "Nothing was stopped");
  release();
  await ui.sees(".approval", "refund");
  await ui.idle();
  const writes = ui.writes();
  await ui.button("Approve").evaluate((approve) => [approve.click(), approve.click()]);
  await lab.gate.entered();
  await ui.click("Stop");
  await ui.sees(".notice", "cancelled");
  await ui.idle();
  assert.deepEqual(writes, ["POST run_sse", "POST cancel"]);
});

test("a browser whose storage is full says so, and still sends", async (t) => {
  const ui = await openConsole(t, lab.user("lab", "ivo").at());
  await ui.page.evaluate(() => {
    for (let size = 1 << 23, i = 0; size >= 1; i++) {
      try {
        localStorage.setItem(String(i), "x".repeat(size));
      } catch {
        size >>= 1;
      }
    }
  });
  await ui.field("Message").fill("kept in the page");
  await ui.sees("#problems", "storage is full");
  await ui.say("kept in the page");
  await ui.lacks("#problems", "storage is full");
});
