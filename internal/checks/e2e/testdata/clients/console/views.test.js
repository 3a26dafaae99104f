// Session names, runs, approvals, feedback, usage, facts and eval cases.
import assert from "node:assert/strict";
import fs from "node:fs";
import path from "node:path";
import test from "node:test";
import { openConsole, wholeFile } from "./driver.js";
import { eventually, startLab } from "./servers.js";

const lab = await startLab(wholeFile, ["--memory-model", "gemini-3.8-flash"]);
const named = (displayName, others) => ({ __session_metadata__: { displayName, ...others } });

test("a session is renamed as ADK's UI does it, and keeps the name through a rewind", async (t) => {
  const ada = lab.user("lab", "ada");
  await ada.say("s", "one", named("Old", { pinned: true }));
  await ada.say("s", "two");
  const ui = await openConsole(t, ada.at("s"));
  await ui.sees("#title-bar", "Old");
  await ui.click("Rename");
  await ui.field("Session name").fill("  ");
  await ui.page.keyboard.press("Enter");
  await ui.sees("#title-bar .error", "Give a name");
  await ui.field("Session name").fill("<i>Trip</i>");
  await ui.page.keyboard.press("Enter");
  await ui.sees("#sessions a", "<i>Trip</i>");
  assert.deepEqual((await ada.get("s")).state, named("<i>Trip</i>", { pinned: true }));

  await ui.click("Rewind", ui.turn("two"));
  await ui.page.locator("#undo[aria-disabled=false]").waitFor();
  assert.deepEqual(await ui.texts("#title-bar h2"), ["<i>Trip</i>"]);
  await ui.click("Undo");
  await ui.sees(".turn", "Heard: two");
  await ui.lacks(".notice", "Rewound");
});

test("a search finds a session by name or id, beyond the first page", async (t) => {
  const bo = lab.user("lab", "bo");
  await bo.create("oldest", named("Café in Malmö"));
  for (let i = 0; i < 55; i++) await bo.create(`filler-${i}`);
  const ui = await openConsole(t, bo.at());
  const shows = (count) => eventually(async () => assert.equal(await ui.page.locator("#sessions li").count(), count));
  await shows(50);
  await ui.field("Search sessions").pressSequentially("MALMO cafe");
  await ui.sees("#sessions a", "Café in Malmö");
  await shows(1);
  await bo.create("newest", named("Another café, Malmö"));
  await shows(2);
  await ui.field("Search sessions").fill("filler-5");
  await shows(6);
  await ui.field("Search sessions").fill("(.*");
  await ui.sees("#sessions", "No session matches");
  await ui.field("Search sessions").fill("");
  await ui.click("Show more");
  await shows(57);
});

test("a run is scheduled once, watched, shown in the chat as a trigger, and traced", async (t) => {
  const cy = lab.user("lab", "cy");
  const ui = await openConsole(t, cy.at());
  await ui.tab("Runs");
  await ui.click("Schedule a run");
  await ui.field("Message of the run").fill("Check the mail");
  await ui.field("Seconds").fill("1");
  await ui.loseReply("**/runs");
  await ui.click("Schedule");
  await ui.sees("#panel .error", "did not answer");
  await ui.click("Schedule");
  await ui.sees(".said.trigger", /reminder \(trigger\).*Check the mail/);
  await ui.sees(".run", /succeeded.*Heard:/s);
  assert.equal((await cy.call("GET", "/runs")).runs.length, 1);

  await ui.say("remind me", "I will remind you.");
  await ui.sees(".said.trigger", /schedule_run \(trigger\).*Water the fern/);
  await ui.sees(".turn:last-child", "Heard:");
  await ui.tab("Trace");
  await ui.sees(".span", "model gemini");
});

test("runs are set for a time or a schedule, and cancelled, even while running", async (t) => {
  const di = lab.user("lab", "di");
  await di.create("s");
  const ui = await openConsole(t, di.at("s"));
  await ui.tab("Runs");
  const schedule = async (text, timing, fields) => {
    await ui.click("Schedule a run");
    await ui.field("Message of the run").fill(text);
    await ui.field("When").selectOption(timing);
    for (const [name, value] of Object.entries(fields)) await ui.field(name).fill(value);
    await ui.click("Schedule");
  };
  const closed = () => ui.field("When").waitFor({ state: "detached" });

  await schedule("digest", "On a schedule", { "Cron line": "0 25 * * *" });
  await ui.sees("#panel .error", /cron/i);
  await ui.holds("Message of the run", "digest");
  await schedule("digest", "On a schedule", { "Cron line": "0 9 1 1 *" });
  await ui.sees(".run", "0 9 1 1 * (Europe/Helsinki)");
  await closed();

  const day = new Date(Date.now() + 3 * 86_400_000).toISOString().slice(0, 10);
  await schedule("later", "At a time", { "Time, on your clock": `${day}T12:30` });
  await closed();
  const { runAt } = (await di.call("GET", "/runs")).runs[0];
  assert.equal(new Date(runAt).toLocaleString("sv-SE", { timeZone: "Europe/Helsinki" }), `${day} 12:30:00`);

  await schedule("wait", "Now", { Trigger: "" });
  await ui.sees(".run", /running.*wait/);
  await ui.shot("runs");
  await ui.click("Cancel run", ui.find(".run", "wait"));
  await ui.click("Cancel run", ui.find(".run", "digest"));
  await eventually(async () => assert.deepEqual(await ui.texts(".run .badge"), ["cancelled", "scheduled", "cancelled"]));
  assert.equal(await ui.page.locator(".said.trigger").count(), 0);
});

test("the queue has every user's approvals, and takes an answer with its reason", async (t) => {
  const [ed, flo] = [lab.user("lab", "ed"), lab.user("lab", "<b>f/lo</b>")];
  await ed.say("s", "note");
  const ui = await openConsole(t, ed.at("s"));
  await ui.sees("#log .approval", "for staff");
  await ui.tab("Approvals");
  await ui.field("Reason, which the user can read").fill("Noted last week.");
  await flo.say("s", "note");
  await ui.sees("#panel .approval", /<b>f\/lo<\/b>.*for staff.*<b>Lamp<\/b>/s);
  await ui.shot("approvals");

  await ui.doubleClick(ui.button("Decline", ui.card(/^ed/)), () => ui.lacks("#panel .card", /^ed/));
  await ui.sees(".turn .markdown", "Noted last week.");
  assert.equal(await ui.page.locator("#log .approval button").count(), 0);
  await ui.card("f/lo").getByRole("link").click();
  await ui.holds("User", "<b>f/lo</b>");
  await ui.click("Approve", ui.card("f/lo"));
  await ui.sees(".turn .markdown", /^Noted\.\s*$/);
  await ui.sees("#panel", "Nothing is waiting");
});

test("feedback on a turn is stored, changed and shown again", async (t) => {
  const gil = lab.user("lab", "gil");
  const [{ invocationId }] = await gil.say("s", "one");
  await gil.say("s", "two");
  const ui = await openConsole(t, gil.at("s"));
  await ui.click("Bad", ui.turn("one"));
  await ui.click("Comment");
  await ui.field("Comment on this turn").fill("Too <b>short</b>");
  await gil.call("PUT", `/sessions/s/feedback/${invocationId}`, { score: -1, comment: "From elsewhere" });
  await ui.click("Save");
  await ui.sees(".conflict", "From elsewhere");
  await ui.click("Save mine anyway");
  await ui.sees(".comment", "Too <b>short</b>");
  await ui.click("Good", ui.turn("one"));
  await ui.sees("#log [aria-pressed=true]", "Good");
  await ui.page.reload();
  await ui.sees(".turn:first-child [aria-pressed=true]", "Good");
  const { feedback } = await gil.call("GET", "/sessions/s/feedback");
  assert.deepEqual(feedback.map((given) => [given.invocationId, given.score, given.comment]), [[invocationId, 1, "Too <b>short</b>"]]);
});

test("usage is drawn by day, for the user and for the app", async (t) => {
  const hal = lab.user("lab", "hal");
  await lab.user("lab", "another").say("s", "one");
  const ui = await openConsole(t, hal.at());
  await ui.tab("Usage");
  await ui.sees("#panel", "Nothing has been used yet");
  await ui.say("one");
  const headline = ({ total }) => `${(total.inputTokens + total.outputTokens).toLocaleString("en-US")} tokens · ${total.turns} turn`;
  await ui.sees(".tokens", headline(await hal.call("GET", "/usage")));
  await ui.click("All users");
  await ui.sees(".tokens", headline(await lab.call("GET", "/apps/lab/usage")));

  // No server can be given an earlier day's usage, so the page is.
  const day = (ago, inputTokens, outputTokens) =>
    ({ date: new Date(Date.now() - ago * 86_400_000).toISOString().slice(0, 10), turns: 1, modelCalls: 1, inputTokens, outputTokens, cachedTokens: 0 });
  await ui.page.route(/usage\?/, (route) => route.fulfill({ json: { days: [day(9, 3000, 1000), day(2, 800, 200)], total: day(0, 3800, 1200) } }));
  await ui.click("This user");
  await ui.sees(".tokens", "5,000 tokens");
  const heights = await ui.page.locator(".day").evaluateAll((days) => days.map((one) => [...one.children].reduce((sum, piece) => sum + piece.offsetHeight, 0)));
  assert.deepEqual(heights.flatMap((height, i) => (height > 0 ? [[i, height / Math.max(...heights)]] : [])), [[20, 1], [27, 0.25]]);
  await ui.shot("usage");
});

test("a fact shows its history, and links to its message however far back that is", async (t) => {
  const ivo = lab.user("lab", "ivo");
  await ivo.say("march", "I live in Oulu");
  await ivo.call("POST", "/sessions/march/end");
  for (let i = 0; i < 210; i++) await ivo.patch("march", { step: i });
  const [{ invocationId }] = await ivo.say("may", "We moved to Tartu");
  await ivo.call("POST", "/sessions/may/end");
  const ui = await openConsole(t, ivo.at());
  await ui.tab("Facts");
  await ui.sees(".fact:not(.past)", /profile.*Lives in Tartu/);
  await ui.sees(".fact.past", /Lives in Oulu.*Replaced by: Lives in Tartu/);

  await ui.find(".fact.past a").click();
  await ui.sees(".linked:focus", "I live in Oulu");
  assert.equal(ui.session(), "march");
  assert.ok(await ui.find(".linked").evaluate((message) => message.getBoundingClientRect().top > 0));
  await ui.shot("facts");

  await ivo.call("POST", "/sessions/may/rewind", { beforeInvocationId: invocationId });
  await ui.find(".fact:not(.past) a").click();
  await ui.sees("#log", "rewound or deleted");
  await ui.tab("Memory");
  await ui.sees("#panel .card", /^fact.*Lives in Tartu/);
});

test("a fact is added, corrected and forgotten", async (t) => {
  const jo = lab.user("lab", "jo");
  const facts = async () => (await jo.call("GET", "/memory?kind=fact")).memories;
  const ui = await openConsole(t, jo.at());
  await ui.tab("Facts");
  await ui.click("Add a fact");
  await ui.field("New fact").fill("Is allergic to <b>nuts</b>.");
  await ui.page.getByRole("checkbox").check();
  await ui.click("Add");
  await ui.sees(".fact", /profile.*Is allergic to <b>nuts<\/b>/);

  await ui.click("Correct");
  await ui.field("Corrected fact").fill("Is allergic to peanuts.");
  await jo.call("PUT", `/memory/${(await facts())[0].id}`, { text: "Is allergic to pollen." });
  await ui.click("Save");
  await ui.sees(".conflict", "pollen");
  await ui.click("Save mine anyway");
  await ui.sees(".fact.past .words", "pollen");
  assert.deepEqual((await facts()).map((fact) => [fact.content.parts[0].text, fact.profile]), [["Is allergic to peanuts.", true]]);

  await ui.click("Forget", ui.find(".fact:not(.past)"));
  await ui.sees("#panel", "No fact holds");
  assert.deepEqual(await facts(), []);
});

test("a conversation is saved as a case that hearth eval passes", async (t) => {
  const kim = lab.user("needy", "kim");
  await kim.create("s", { shop: "Lamps", api_key: "hush-7731" });
  const ui = await openConsole(t, kim.at("s"));
  await ui.click("Save as eval case");
  await ui.click("Download");
  await ui.sees("#title-bar .error", "no finished turn");
  await ui.say("Hello there", "Welcome to Lamps.");
  await ui.say("Rewound", "Welcome to Lamps.");
  await ui.click("Rewind", ui.turn("Rewound"));
  await ui.lacks(".turn", "Rewound");

  await ui.field("Case name").fill("../Greets: well");
  const [download] = await Promise.all([ui.page.waitForEvent("download"), ui.click("Download")]);
  await ui.sees("#title-bar [role=status]", /hearth eval needy greets_well.evalset.json.*"api_key" is left out/s);
  const file = path.join(lab.dir, download.suggestedFilename());
  await download.saveAs(file);
  const exported = lab.command("sessions", "export", "s", "--app", "needy", "--user", "kim", "--as-eval", "--url", lab.url).stdout;
  assert.deepEqual(JSON.parse(fs.readFileSync(file, "utf8").replace("greets_well", "s")), JSON.parse(exported));
  const { status, stdout } = lab.command("eval", "needy", "greets_well.evalset.json:greets_well", "--agents", "agents");
  assert.deepEqual([status, stdout.match(/\d+ passed/)?.[0]], [0, "1 passed"]);
});
