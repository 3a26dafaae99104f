// The examples, as a newcomer would try them.
import assert from "node:assert/strict";
import test from "node:test";
import { openConsole, wholeFile } from "./driver.js";
import { startServer } from "./servers.js";

const server = await startServer(wholeFile);

test("research: state by scope, markup as text, and a preference in a new session", async (t) => {
  const { page, shot, sees, click, field, tab, say, idle } = await openConsole(t, server.url);
  await sees("#model", "Scripted model");
  await sees(".welcome", /Talk to research.*GOOGLE_API_KEY/);
  await shot("welcome");
  await click("Search for the highest tides");
  await sees(".said a", "Placeholder source");
  await idle();
  const markup = `<img src=x onerror="document.title='run'"><script>document.title='run'</script> ![a](https://example.com/a.png) [b](javascript:alert(1))`;
  await say(`Save a note titled <b>Tides</b>: ${markup}`, 'I saved the note "<b>Tides</b>"');
  await say("List my notes", "<script>");
  await sees("#panel .card", "onerror");
  assert.equal(await page.locator("#log :is(img, script, b, [href^=javascript]), #panel img").count(), 0);
  assert.equal(await page.title(), "Hearth console");
  await say("What is 2*3*4?", "2*3*4 is 24.");
  await say("I prefer Finnish", "I will remember");
  await sees(".card.changed", "user:preferred_language");
  assert.equal(await page.locator(".card.changed").filter({ hasText: "research_notes" }).count(), 0);

  await click("Edit app:total_queries");
  await field("Value").fill("9007199254740993");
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
  const { page, shot, sees, lacks, click, field, tab, say, turn, idle } = await openConsole(t, server.user("tutor", "ada").at());
  await say("Teach me planets", "Which planet");
  await say("Teach me rivers", "Which river");
  await say("My answer is the Amazon", "You scored 100");
  await sees(".card.temp", "not stored");
  await shot("console");
  await tab("Trace");
  await sees("#panel pre", "set temp:quiz_score 100 (not stored)");
  await page.keyboard.press("ArrowRight");
  await sees("#panel pre", "On rivers");
  await field("Version of sheet.md").selectOption("0");
  await sees("#panel pre", "On planets");

  await click("Rewind", turn("Teach me rivers"));
  await lacks(".turn", "Teach me rivers");
  await lacks("#panel option", "Version 1");
  await tab("State");
  await sees("#panel .card", /current_topic.*"planets"/);
  await sees("#panel .card", /user:quizzes_passed.*1/);
  await lacks(".card.temp");
  await click("Undo");
  await sees("#panel .card", /current_topic.*"rivers"/);

  await click("Edit", turn("Teach me rivers"));
  await field("Edited message").fill("Teach me fractions");
  await click("Rewind and send");
  await sees(".turn", "same denominator");
  await idle();
  await click("Fork", turn("Teach me fractions"));
  await sees("[aria-current=true]", "Fork of");
  await sees("#panel .card", /current_topic.*"planets"/);
});

test("tickets: it asks before it buys, and buys what it offered", async (t) => {
  const ada = server.user("tickets", "buyer");
  const { sees, click, say, send, session, idle } = await openConsole(t, ada.at());
  await say("Find a flight from Oulu to Rome", "Tern Air, Oulu to Rome, EUR 120");
  await say("Hello", "Where would you like to fly?");
  await send("Buy it");
  await sees(".approval", "Buy Tern Air, Oulu to Rome, EUR 120?");
  await idle();
  assert.equal((await ada.get(session())).state.purchases, undefined);
  await click("Approve");
  await sees(".turn", "Bought: Tern Air, Oulu to Rome, EUR 120.");
  assert.deepEqual((await ada.get(session())).state.purchases.map(({ ticket }) => ticket), ["Tern Air, Oulu to Rome, EUR 120"]);
});

test("tickets: memory is saved, searched, recalled in a new session and forgotten", async (t) => {
  const { page, shot, sees, lacks, click, field, tab, say, card } = await openConsole(t, server.user("tickets", "ada").at());
  await page.locator("#files").setInputFiles({ name: "plan.txt", mimeType: "text/plain", buffer: Buffer.from("hello") });
  await sees("#attached", "plan.txt");
  await say("My home airport is Oulu", "Noted");
  await sees(".said.user", "File: plan.txt");
  await tab("Memory");
  await click("End this session");
  await sees("#panel .card", "My home airport is Oulu");
  await field("Search memories").fill("airport");
  await page.keyboard.press("Enter");
  await sees("#panel .badge", "score");
  await server.user("tickets", "ada").call("POST", "/memory", { text: "Likes a quiet airport." });
  await click("Search");
  await sees("#panel .card", "quiet airport");
  await click("New session");
  await say("Find a flight to Rome", "Oulu to Rome");
  await shot("memory");
  await click("Forget", card("My home airport"));
  await lacks("#panel .card", "My home airport");
});

test("companion: a trace shows what was recalled apart from the instruction", async (t) => {
  const ada = server.user("companion", "ada");
  await ada.call("POST", "/memory", { text: "My favourite language is Go" });
  const { sees, tab, say } = await openConsole(t, ada.at());
  await say("What is my favourite language?", "It is Go.");
  await tab("Trace");
  await sees("#panel .card", /Recalled memories.*My favourite language is Go/s);
});
