// The page shows what is there, as it is.
import assert from "node:assert/strict";
import { once } from "node:events";
import fs from "node:fs";
import http from "node:http";
import path from "node:path";
import test from "node:test";
import { openConsole, wholeFile } from "./driver.js";
import { eventually, startLab, startServer } from "./servers.js";

const lab = await startLab(wholeFile);

const event = (invocationId, author, ...parts) => ({ invocationId, author, content: { role: author === "user" ? "user" : "model", parts } });

test("a reply keeps every character that is not Markdown's", async (t) => {
  const plain = [
    "2*3*4 is 24, 2**3**2 is 512, and (1+2)*a*b is neither",
    "Use <script> and then List<T> or a<b && c>d, to the end",
    "Put <pre> or <code> before <textarea>x<y and the rest",
    "<!-- a comment --> stays",
    "<style>p { color: red }",
    "<div onclick=x>unclosed <b",
    "Write &lt; or &nbsp; for AT&T",
    "About ~5 to 10~20, or 30~40",
    "[1]: not-a-definition",
    "![a](picture.png)",
    "COUNT(*), COUNT(*), x²*y²*z, α*β*γ, 10%*3*2 and 5€*3*2",
    "**/*.ts and src/**/*.tsx call __init__ in <xs:element> or <std::vector>",
    String.raw`C:\Users\me\.config, \\host\share, C:\dir\*.txt, \d+\.\d+ and \(x^2\)`,
    "src/**/a and lib/**/b",
    String.raw`**/node_modules/** and ^\$\d+\. in C:\$Recycle.Bin`,
  ];
  const marked = "**bold**, *slanted*, `a<b`, ~~gone~~, 这是**重点**内容 and ***both***: **Total:** 3";
  const ada = lab.user("lab", "ada");
  await ada.create("s", {}, [...plain, marked].flatMap((text, i) => [event(`e-${i}`, "user", { text }), event(`e-${i}`, "clerk", { text })]));
  const ui = await openConsole(t, ada.at("s"));
  await ui.sees(".markdown", "bold");
  assert.deepEqual((await ui.texts(".markdown")).slice(0, -1).map((text) => text.trim()), plain);
  assert.deepEqual(await ui.texts(".said.user"), [...plain, marked]);
  assert.deepEqual(await ui.texts(".markdown strong"), ["bold", "重点", "both", "Total:"]);
  assert.deepEqual(await ui.texts(".markdown :is(em, code, del)"), ["slanted", "a<b", "gone", "both"]);

  await ui.say("say | a | b |\n|---|---|\n| x \\| y | z |\n\n| a |\n|---|\n| `p|q` | extra |", /p\|q \| extra/);
  assert.deepEqual(await ui.texts(".markdown td"), ["x | y", "z"]);
});

test("ordinary Markdown is still rendered", async (t) => {
  const ui = await openConsole(t, lab.user("lab", "marks").at());
  const lines = [
    "**.env**, **/api/users**: *...and so on*, **Yes**/**No**",
    "使用Python**非常**方便，在2024**年**",
    String.raw`It is \$5\! \*not\* a\_list`,
    "| a | b |\n|---|---|\n| 1 | 2 | |",
  ];
  await ui.say(`say ${lines.join("\n\n")}`, ".env");
  assert.deepEqual(await ui.texts(".markdown :is(strong, em, td)"), [".env", "/api/users", "...and so on", "Yes", "No", "非常", "年", "1", "2"]);
  await ui.sees(".markdown p", "It is $5! *not* a_list");
});

test("the log stays at its end past a picture, a taller box and a rewind", async (t) => {
  const ui = await openConsole(t, lab.user("lab", "reader").at());
  const tall = await ui.page.screenshot();
  const lines = Array.from({ length: 260 }, (_, i) => event(`e-${i >> 1}`, i % 2 ? "clerk" : "user", { text: `line ${i}` }));
  const photo = event("e-photo", "user", { inlineData: { mimeType: "image/png", data: tall.toString("base64") } });
  await lab.user("lab", "reader").create("s", {}, [...lines, photo]);
  const atEnd = () => eventually(async () => assert.ok(await ui.find("#log").evaluate((log) => log.scrollHeight - log.scrollTop - log.clientHeight < 2)));
  await ui.open(/^s/);
  await ui.find("#log img").evaluate((picture) => picture.decode());
  await atEnd();
  await ui.field("Message").fill("line\n".repeat(7));
  await atEnd();
  await ui.click("Rewind", ui.turn("line 200"));
  await ui.button("Undo").waitFor();
  await atEnd();
});

test("a reader who scrolls up, or opens a result, is left where they are", async (t) => {
  // This model writes when the test tells it to.
  const model = http.createServer();
  await once(model.listen(0, "127.0.0.1"), "listening");
  t.after(() => model.close().closeAllConnections());
  const server = await startLab(t, [], { ".env": `GOOGLE_API_KEY=none\nGOOGLE_GEMINI_BASE_URL=http://127.0.0.1:${model.address().port}` });
  const ada = server.user("lab", "ada");
  const ui = await openConsole(t, ada.at());
  const asked = once(model, "request");
  await ui.send("write");
  const [, reply] = await asked;
  const write = (text, finishReason) => reply.write(`data: ${JSON.stringify({ candidates: [{ content: { role: "model", parts: [{ text }] }, finishReason }] })}\n\n`);
  const top = () => ui.find("#log").evaluate((log) => log.scrollTop);
  write(`${"A paragraph.\n\n".repeat(60)}First end.\n\n`);
  await ui.sees(".markdown", "First end");
  const place = await ui.find("#log").evaluate((log) => (log.scrollTop -= 15));
  assert.ok(place > 500, "the log followed the reply");
  write(`${"Another.\n\n".repeat(20)}Second end.`, "STOP");
  reply.end();
  await ui.sees(".turn", "Second end");
  await ui.idle();
  await ui.polled();
  assert.equal(await top(), place);

  const result = { functionResponse: { id: "1", name: "look", response: { lines: Array(100).fill("A line of the result") } } };
  await ada.create("tool", {}, [event("e-1", "user", { text: "line\n".repeat(60) }), event("e-1", "clerk", { functionCall: { id: "1", name: "look" } }), event("e-1", "clerk", result)]);
  await ui.open(/^tool/);
  await ui.sees("summary", "result look");
  const atEnd = await top();
  await ui.find("summary", "result look").click();
  await ui.polled();
  assert.equal(await top(), atEnd);
});

test("right-to-left text runs from the right, paragraph by paragraph", async (t) => {
  const ui = await openConsole(t, lab.user("lab", "bo").at());
  const direction = (where, text) => ui.find(where, text).evaluate((element) => getComputedStyle(element).direction);
  await ui.field("Message").fill("שלום!");
  assert.equal(await direction("#message"), "rtl");
  await ui.say("שלום!");
  await ui.say("say مرحبا!\n\nHello!\n\n- אחד", "Hello!");
  await ui.sees("#sessions a", "שלום");
  await ui.tab("Memory");
  await ui.click("End this session");
  for (const [where, text] of [[".user .words", /^שלום/], [".markdown p", "مرحبا"], [".markdown ul"], ["#sessions span", "שלום"], ["#title-bar h2"], ["#panel .words", /^שלום/]]) {
    assert.equal(await direction(where, text), "rtl", where);
  }
  assert.equal(await direction(".markdown p", "Hello!"), "ltr");
  await ui.shot("right-to-left");
});

test("Back and Forward go through sessions, users and apps", async (t) => {
  const cy = lab.user("lab", "cy");
  await cy.say("old", "earlier");
  const ui = await openConsole(t, cy.at());
  await ui.say("first");
  await ui.open("old");
  await ui.field("User").fill("somebody");
  await ui.page.keyboard.press("Enter");
  await ui.field("App").selectOption("needy");
  await ui.sees(".welcome", "Talk to needy");

  await ui.page.goBack();
  await ui.holds("App", "lab");
  await ui.holds("User", "somebody");
  await ui.page.goBack();
  await ui.sees(".turn", "Heard: earlier");
  await ui.holds("User", "cy");
  await ui.page.goBack();
  await ui.sees(".turn", "Heard: first");
  await ui.page.goForward();
  await ui.sees("[aria-current=true]", "old");
});

test("the app picker names the page's app, even once that has been removed", async (t) => {
  const server = await startLab(t);
  const ui = await openConsole(t, server.user("needy", "ada").at());
  fs.renameSync(path.join(server.dir, "agents/needy"), path.join(server.dir, "needy"));
  await ui.sees("#problems", "no app named “needy”");
  assert.deepEqual(await ui.texts("#app option:checked"), ["needy (not served)"]);
  await ui.page.reload();
  await ui.sees("#problems", "no app named “needy”");
  await ui.field("App").selectOption("lab");
  await ui.say("hello");
  assert.deepEqual(await ui.texts("#app option"), ["lab"]);
});

test("a shared file at the top of --agents is watched, and a copy of an app has its own script", async (t) => {
  const server = await startServer(t, ["--agents", "agents"], {
    "agents/step.yaml": "name: step\ninstruction: Word one.",
    "agents/app/root_agent.yaml": "name: flow\nagent_class: SequentialAgent\nsub_agents: [{config_path: ../step.yaml}]",
    "agents/app/script.yaml": "agent: step\nrules: [{user: only, say: Only the original.}, {user: word, say: 'Original {{find `Word (\\w+)` .Instruction}}'}]",
  });
  const ui = await openConsole(t, server.user("app", "ada").at());
  await ui.say("word", "Original one");
  server.write("agents/step.yaml", "name: step\ninstruction: Word three.");
  await ui.say("word", "Original three");

  fs.cpSync(path.join(server.dir, "agents/app"), path.join(server.dir, "agents/copy"), { recursive: true });
  server.write("agents/copy/script.yaml", "agent: step\nrules: [{user: word|mine, say: The copy.}]");
  await ui.say("mine", "no rule");
  await ui.field("App").selectOption("copy");
  await ui.say("word", "The copy.");
  await ui.say("only", "no rule");
});

// tracesOf returns all that a server has stored of traces.
function tracesOf(server) {
  const dir = path.join(server.dir, ".hearth/traces");
  return fs.readdirSync(dir).map((name) => fs.readFileSync(path.join(dir, name), "utf8")).join("");
}

test("a trace outlives a restart, without its temp: values, until its session or user goes", async (t) => {
  const server = await startLab(t);
  const ada = server.user("lab", "a/da");
  await ada.say("kept", "in another session");
  await ada.say("s", "plain");
  await ada.say("s", "with a pass", { "temp:pass": "hush-7731" });
  const ui = await openConsole(t, ada.at("s"));
  await ui.tab("Trace");
  await ui.sees("#panel pre", "The pass is hush-7731");
  const tokens = await ui.texts(".tokens");

  await server.kill();
  await server.start();
  await ui.page.reload();
  await ui.sees("#panel", "since the turn had a temp: value");
  assert.deepEqual(await ui.texts(".tokens"), tokens);
  await ui.click("Trace", ui.turn("plain"));
  await ui.sees("#panel pre", "Serve. The pass is .");
  await ui.sees(".span", "model gemini");
  assert.doesNotMatch(tracesOf(server), /hush|temp:pass/);

  await ui.click("Delete s");
  await ui.sees(".welcome");
  assert.doesNotMatch(tracesOf(server), /plain/);
  assert.match(tracesOf(server), /in another session/);
  await ada.call("DELETE", "");
  assert.equal(tracesOf(server), "");
});

test("a turn's tokens are all that it added to usage: searches, summaries and thinking", async (t) => {
  const server = await startServer(t, ["--window", "8"]);
  const ada = server.user("companion", "ada");
  const used = async () => (await ada.call("GET", "/usage")).total;
  for (let i = 0; i < 3; i++) await ada.say("s", "Hello");
  const before = await used();
  const ui = await openConsole(t, ada.at("s"));
  await ui.tab("Trace");
  await ui.say("Search for herons", "placeholder");
  await ui.sees("#panel .dim", /^history summarizer:/);
  await ui.sees("#panel .dim", /^search_agent:/);
  await eventually(async () => {
    const after = await used();
    const added = (field) => (after[field] - before[field]).toLocaleString("en-US");
    assert.deepEqual(await ui.texts(".tokens"), [`${added("inputTokens")} tokens in · ${added("outputTokens")} out · ${added("modelCalls")} model calls`]);
  });
  await ui.shot("trace");

  const usageMetadata = { promptTokenCount: 10, toolUsePromptTokenCount: 5, candidatesTokenCount: 2, thoughtsTokenCount: 100 };
  await ada.create("imported", {}, [event("e-1", "user", { text: "Think" }), { ...event("e-1", "companion", { text: "Done" }), usageMetadata }]);
  await ui.open("imported");
  await ui.sees(".tokens", "15 tokens in · 102 out");
  await ui.sees("#panel", "leave out searches and summaries");
});

test("the Memory tab claims only a save that has happened", async (t) => {
  const di = lab.user("lab", "di");
  await di.create("empty");
  await di.say("s", "I keep bees");
  const ui = await openConsole(t, di.at("empty"));
  const status = ui.page.locator("#panel [role=status]");
  const says = (text) => eventually(async () => assert.match(await status.textContent(), text));
  const end = () => ui.page.locator("#panel button[aria-disabled=false]", { hasText: "End this session" }).click();
  await ui.tab("Memory");
  await end();
  await says(/^Nothing was added/);

  await ui.open(/^s/);
  await says(/^$/);
  await ui.page.route("**/end", (route) => route.abort(), { times: 1 });
  await end();
  await ui.sees("#problems", "did not answer");
  await says(/^$/);
  await end();
  await says(/^Saved 2 new memories/);
  await ui.say("I keep hens");
  await says(/^$/);
  await ui.page.route("**/end", (route) => route.fulfill({ status: 202, json: { memory: "deferred" } }));
  await end();
  await says(/could not be saved now/);
});

test("an artifact's preview says what it leaves out, and suits its type", async (t) => {
  const ed = lab.user("lab", "ed");
  await ed.create("s");
  const inline = (mimeType, bytes) => ({ inlineData: { mimeType, data: Buffer.from(bytes).toString("base64") } });
  const workbook = Buffer.from([0x50, 0x4b, 3, 4, 0xff, 0]);
  const artifacts = {
    "long.txt": { text: "é".repeat(25_000) },
    "short.txt": inline("text/plain", Buffer.from("\ufeffHyvää", "utf16le")),
    "sums.csv": inline("text/csv", `\ufeffitem,note\r\nlamp,"red, <b>tall</b>"\r\n${"x,y\r\n".repeat(70)}`),
    "sums.xlsx": inline("application/vnd.openxmlformats-officedocument.spreadsheetml.sheet", workbook),
    "far.pdf": { fileData: { fileUri: "gs://bucket/far.pdf", mimeType: "application/pdf" } },
    "web.pdf": { fileData: { fileUri: "https://example.com/web.pdf", mimeType: "application/pdf" } },
  };
  for (const [filename, artifact] of Object.entries(artifacts)) await ed.call("POST", "/sessions/s/artifacts", { filename, artifact });
  const ui = await openConsole(t, ed.at("s"));
  await ui.tab("Artifacts");
  await ui.sees("#panel .card", "the first 20,000 of 25,000 characters");
  await ui.sees("#panel pre", /^Hyvää$/);
  await ui.sees("#panel .card", "the first 50 of 71 rows");
  assert.deepEqual((await ui.texts(".sheet :is(th, td)")).slice(0, 4), ["item", "note", "lamp", "red, <b>tall</b>"]);
  await ui.sees("#panel .card", /sums.xlsxA spreadsheet, 6 bytes/);
  await ui.sees("#panel .card", /gs:\/\/bucket\/far.pdf.*only the address/);
  await ui.sees("#panel a", "web.pdf");
  assert.equal(await ui.card("far.pdf").locator("a, button").count(), 0);
  await ui.shot("artifacts");

  const [download] = await Promise.all([ui.page.waitForEvent("download"), ui.click("Download sums.xlsx")]);
  assert.deepEqual(fs.readFileSync(await download.path()), workbook);
});

test("an approval whose turn failed before the call ran can be answered again", async (t) => {
  const name = "adk_request_confirmation";
  const askedAndApproved = (id) => [
    event(`ask-${id}`, "user", { text: `refund ${id}` }),
    event(`ask-${id}`, "clerk", { functionCall: { id: `question-${id}`, name, args: { originalFunctionCall: { id, name: `refund_${id}` } } } }),
    event(`answer-${id}`, "user", { functionResponse: { id: `question-${id}`, name, response: { confirmed: true } } }),
  ];
  const result = event("answer-ran", "clerk", { functionResponse: { id: "ran", name: "refund_ran", response: { result: 1 } } });
  const flo = lab.user("lab", "flo");
  await flo.create("s", {}, [...askedAndApproved("failed"), ...askedAndApproved("ran"), result]);
  const ui = await openConsole(t, flo.at("s"));
  await ui.sees(".approval", "refund_ran");
  const buttonsOf = (tool) => ui.find(".approval", tool).locator("button").count();
  assert.deepEqual([await buttonsOf("refund_failed"), await buttonsOf("refund_ran")], [2, 0]);
});

test("a request for approval that the server has closed has no buttons", async (t) => {
  const kim = lab.user("lab", "kim");
  await kim.say("s", "refund");
  await kim.call("POST", "/sessions/s/fork", { sessionId: "copy" });
  const ui = await openConsole(t, kim.at("copy"));
  await ui.sees(".notice", "The request for approval was closed");
  assert.equal(await ui.page.locator(".approval button").count(), 0);
});

test("a session of 10,000 events shows its end, and more on request", async (t) => {
  const gil = lab.user("lab", "gil");
  await gil.create("s", {}, Array.from({ length: 10000 }, (_, i) => event(`e-${i >> 1}`, i % 2 ? "clerk" : "user", { text: `line ${i}` })));
  const ui = await openConsole(t, gil.at("s"));
  await ui.sees(".said", "line 9999");
  assert.equal(await ui.page.locator(".turn").count(), 100);
  await ui.click("Show earlier events");
  await ui.sees(".said", "line 9600");
  const isInView = (text) => ui.find(".said", text).evaluate((said) => Math.abs(said.getBoundingClientRect().top - 200) < 200);
  assert.ok(await isInView("line 9800"), "the reader's place is kept");

  await ui.click("Edit", ui.turn("line 9600"));
  await ui.page.reload();
  await ui.button("Rewind and send").scrollIntoViewIfNeeded();
  await ui.page.setViewportSize({ width: 400, height: 800 });
  await ui.find(".said", "line 9700").evaluate((said) => said.scrollIntoView());
  await ui.click("Inspect");
  await ui.click("Chat");
  assert.ok(await isInView("line 9700"), "a narrow window keeps it too");
});

test("a system's message is labelled as text, and cannot be edited into the user's", async (t) => {
  const hal = lab.user("lab", "hal");
  await hal.create("s", {}, [{ ...event("e-1", "user", { text: "It has shipped." }), customMetadata: { trigger: "<b>shipping</b>" } }]);
  const ui = await openConsole(t, hal.at("s"));
  await ui.sees(".said.trigger .author", "<b>shipping</b> (trigger)");
  assert.deepEqual(await ui.texts(".turn button"), ["Trace", "Rewind", "Fork", "Good", "Bad"]);
});

test("an id that a browser would take for a step in the path is refused by name", async (t) => {
  const ui = await openConsole(t, lab.user("lab", "ivo").at(".."));
  await ui.sees("#log .error", "cannot ask for the id “..”");
});
