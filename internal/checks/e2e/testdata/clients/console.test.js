import assert from "node:assert/strict";
import test from "node:test";
import { openPage, url } from "./browser.js";

async function openConsole(t, place, server = url) {
  const { page, refused, shot } = await openPage(t);
  const errors = [];
  page.on("pageerror", (error) => errors.push(error.message));
  page.on("console", (message) => /Content Security Policy/.test(message.text()) && errors.push(message.text()));
  t.after(() => assert.deepEqual([...errors, ...refused], []));
  await page.goto(`${server}/#${place}`);
  const sees = (where, text) => page.locator(where).filter({ hasText: text }).first().waitFor();
  const lacks = (where, text) => page.locator(where).filter({ hasText: text }).first().waitFor({ state: "detached" });
  const click = (name, within = page) => within.getByRole("button", { name, exact: true }).click();
  const tab = (name) => page.getByRole("tab", { name }).click();
  const send = async (text) => {
    await page.locator("#send").waitFor();
    await page.getByLabel("Message", { exact: true }).fill(text);
    await page.keyboard.press("Enter");
  };
  const say = async (text, answer) => {
    await send(text);
    await sees(".turn:last-child .said:not(.user)", answer);
    await page.locator("#send").waitFor();
  };
  await sees("#model", "Scripted model");
  return { page, shot, sees, lacks, click, tab, send, say, turn: (text) => page.locator(".turn").filter({ hasText: text }).first() };
}

test("research: state by scope, markup as text, and a preference in a new session", async (t) => {
  const { page, shot, sees, click, tab, say } = await openConsole(t, "app=research&user=ada");
  await sees(".welcome", "GOOGLE_API_KEY");
  await shot("welcome");
  await click("Search for the highest tides");
  await sees(".said a", "Placeholder source");
  const markup = `<img src=x onerror="document.title='run'"><script>document.title='run'</script> ![a](https://example.com/a.png) [b](javascript:alert(1))`;
  await say(`Save a note titled <b>Tides</b>: ${markup}`, 'I saved the note "<b>Tides</b>"');
  await say("List my notes", "<script>");
  await sees("#panel .card", "onerror");
  assert.equal(await page.locator("#log :is(img, script, b, [href^=javascript]), #panel img").count(), 0);
  assert.equal(await page.title(), "Hearth console");
  await say("What is the average of 12, 15 and 18?", "is 15.");
  await say("I prefer Finnish", "I will remember");
  await sees(".card.changed", "user:preferred_language");
  assert.equal(await page.locator(".card.changed").filter({ hasText: "research_notes" }).count(), 0);
  await shot("state");

  await click("Edit app:total_queries");
  await page.getByLabel("Value").fill("many");
  await click("Save");
  await sees("#panel .error", "not JSON");
  await page.getByLabel("Value").fill("9007199254740993");
  await click("Save");
  await sees("#panel pre", "9007199254740993");

  await click("New session");
  await say("Which language do I prefer?", "You prefer Finnish.");
  await sees("#sessions li", "Search for the highest tides");
  await tab("Trace");
  await sees("#panel pre", "so far: 9007199254740994");
  await sees(".span", "model gemini");
});

test("tutor: temp: values, a trace, artifacts, rewind, edit and fork", async (t) => {
  const { page, shot, sees, lacks, click, tab, say, turn } = await openConsole(t, "app=tutor&user=ada");
  await say("Teach me planets", "Which planet");
  await say("Teach me rivers", "Which river");
  await say("My answer is the Amazon", "You scored 100");
  await sees(".card.temp", "not stored");
  await shot("console");
  await tab("Trace");
  await sees("#panel pre", "set temp:quiz_score 100 (not stored)");
  await page.emulateMedia({ colorScheme: "dark" });
  await shot("trace");
  await page.emulateMedia({ colorScheme: "light" });
  await page.keyboard.press("ArrowRight");
  await sees("#panel pre", "On rivers");
  await page.getByLabel("Version of sheet.md").selectOption("0");
  await sees("#panel pre", "On planets");

  await click("Rewind", turn("Teach me rivers"));
  await lacks(".turn", "Teach me rivers");
  await lacks("#panel option", "Version 1");
  await shot("artifacts");
  await tab("State");
  await sees("#panel .card", /current_topic.*"planets"/);
  await sees("#panel .card", /user:quizzes_passed.*1/);
  await click("Undo");
  await sees("#panel .card", /current_topic.*"rivers"/);

  await click("Edit", turn("Teach me rivers"));
  await page.getByLabel("Edited message").fill("Teach me fractions");
  await click("Rewind and send");
  await sees(".turn", "same denominator");
  await page.locator("#send").waitFor();
  await click("Fork", turn("Teach me fractions"));
  await sees("[aria-current=true]", "Fork of");
  await sees("#panel .card", /current_topic.*"planets"/);
  await page.setViewportSize({ width: 375, height: 700 });
  await shot("narrow");
  assert.equal(await page.evaluate(() => document.documentElement.scrollWidth), 375);
  await click("Inspect");
  await sees("#panel .card", "current_topic");
});

test("tickets: memory is saved, searched, recalled in a new session and forgotten", async (t) => {
  const { page, shot, sees, lacks, click, tab, say } = await openConsole(t, "app=tickets&user=ada");
  await page.locator("#files").setInputFiles({ name: "plan.txt", mimeType: "text/plain", buffer: Buffer.from("hello") });
  await sees("#attached", "plan.txt");
  await say("My home airport is Oulu", "Noted");
  await sees(".said.user", "File: plan.txt");
  await tab("Memory");
  await click("End this session");
  await sees("#panel .card", "My home airport is Oulu");
  await page.getByLabel("Search memories").fill("airport");
  await page.keyboard.press("Enter");
  await sees("#panel .badge", "score");
  await click("New session");
  await say("Find a flight to Rome", "Oulu to Rome");
  await shot("memory");
  await click("Forget", page.locator("#panel .card").filter({ hasText: "My home airport" }));
  await lacks("#panel .card", "My home airport");
});

test("an error says what to do, and then an approval, a reload in a turn and a stop", async (t) => {
  const { page, shot, sees, click, send } = await openConsole(t, "app=shop", process.env.SHOP_URL);
  await send("refund");
  await sees("#log .error", "Add the key in the State tab");
  await shot("error");
  await click("Add a key");
  await page.getByLabel("Key", { exact: true }).fill("shop");
  await page.getByLabel("Value").fill('"Lamps"');
  await click("Save");
  await sees("#panel pre", "Lamps");
  await click("Try again");
  await sees(".approval", "refund");
  await page.locator("#send").waitFor();
  await shot("approval");
  await click("Approve");
  await sees(".turn .said.user, .said.user", "Approved");
  await fetch(`${process.env.GATE_URL}/entered`);
  await page.reload();
  await page.locator("#stop").waitFor();
  await fetch(`${process.env.GATE_URL}/release`);
  await sees(".said", "Refunded.");

  await send("refund");
  await page.locator(".approval button").first().waitFor();
  await page.locator("#send").waitFor();
  await click("Approve");
  await fetch(`${process.env.GATE_URL}/entered`);
  await click("Stop");
  await sees(".notice", "cancelled");
});

test("an approval whose turn failed before the call ran can be answered again", async (t) => {
  const name = "adk_request_confirmation";
  const event = (invocationId, author, part) => ({ invocationId, author, content: { role: author === "user" ? "user" : "model", parts: [part] } });
  const askedAndApproved = (id) => [
    event(`ask-${id}`, "user", { text: `refund ${id}` }),
    event(`ask-${id}`, "tutor", { functionCall: { id: `question-${id}`, name, args: { originalFunctionCall: { id, name: `refund_${id}` } } } }),
    event(`answer-${id}`, "user", { functionResponse: { id: `question-${id}`, name, response: { confirmed: true } } }),
  ];
  const events = [
    ...askedAndApproved("failed"),
    ...askedAndApproved("ran"),
    event("answer-ran", "tutor", { functionResponse: { id: "ran", name: "refund_ran", response: { result: 1 } } }),
  ];
  assert.ok((await fetch(`${url}/apps/tutor/users/approver/sessions/s`, { method: "POST", body: JSON.stringify({ events }) })).ok);
  const { page, sees } = await openConsole(t, "app=tutor&user=approver&session=s");
  await sees(".approval", "refund_ran");
  const buttonsOf = (tool) => page.locator(".approval").filter({ hasText: tool }).locator("button").count();
  assert.deepEqual([await buttonsOf("refund_failed"), await buttonsOf("refund_ran")], [2, 0]);
});

test("a session of 10,000 events shows its end, and more on request", async (t) => {
  const events = Array.from({ length: 10000 }, (_, i) => ({
    invocationId: `e-${i >> 1}`, author: i % 2 ? "tutor" : "user", content: { role: i % 2 ? "model" : "user", parts: [{ text: `line ${i}` }] },
  }));
  assert.ok((await fetch(`${url}/apps/tutor/users/long/sessions/s`, { method: "POST", body: JSON.stringify({ events }) })).ok);
  const { page, sees, click } = await openConsole(t, "app=tutor&user=long&session=s");
  await sees(".said", "line 9999");
  assert.equal(await page.locator(".turn").count(), 100);
  await click("Show earlier events");
  await sees(".said", "line 9600");
});

test("a system's message is labelled as text, and cannot be edited into the user's", async (t) => {
  const events = [{ author: "user", invocationId: "e-1", content: { parts: [{ text: "It has shipped." }] }, customMetadata: { trigger: "<b>shipping</b>" } }];
  const body = JSON.stringify({ sessionId: "told", events });
  const created = await fetch(`${url}/apps/assistant/users/cy/sessions`, { method: "POST", headers: { "Content-Type": "application/json" }, body });
  assert.equal(created.status, 200);
  const { sees, shot, turn } = await openConsole(t, "app=assistant&user=cy&session=told");
  await sees(".said.trigger .author", "<b>shipping</b> (trigger)");
  assert.deepEqual(await turn("It has shipped.").getByRole("button").allTextContents(), ["Trace", "Rewind", "Fork"]);
  await shot("trigger");
});
