import assert from "node:assert/strict";
import { readFile } from "node:fs/promises";
import { createServer } from "node:http";
import { extname } from "node:path";
import test from "node:test";
import { AdkApiClient } from "@google/adk-devtools";
import { openPage, url } from "./browser.js";

test("AdkApiClient creates, runs, streams, lists and deletes", async () => {
  const client = new AdkApiClient({ backendUrl: url });
  const key = { appName: "tutor", userId: "js", sessionId: "s1" };
  assert.ok((await client.listApps()).includes("tutor"));
  assert.equal((await client.createSession({ ...key, state: { level: 2 } })).state.level, 2);
  await assert.rejects(client.createSession(key), /already exists/);
  const events = [];
  for await (const event of client.runAsync({ ...key, newMessage: "Teach me planets", streaming: true })) events.push(event);
  const text = (event) => event.content.parts[0].text;
  assert.match(text(events.at(-1)), /Which planet/);
  assert.equal(events.filter((event) => event.partial).map(text).join(""), text(events.at(-1)));
  assert.equal((await client.getSession(key)).state.current_topic, "planets");
  assert.match((await client.loadArtifact({ ...key, artifactName: "sheet.md" })).text, /On planets/);
  assert.deepEqual((await client.listSessions(key)).map(({ id }) => id), ["s1"]);
  await client.deleteSession(key);
  assert.deepEqual(await client.listSessions(key), []);
});

test("ADK's web UI holds a conversation and shows its state", async (t) => {
  const types = { ".js": "text/javascript", ".css": "text/css", ".svg": "image/svg+xml", ".html": "text/html" };
  const files = createServer(async (request, response) => {
    const path = new URL(request.url, url).pathname.replace(/\/$/, "/index.html");
    if (path.endsWith("runtime-config.json")) return response.end(JSON.stringify({ backendUrl: url }));
    const body = await readFile(`node_modules/@google/adk-devtools/dist/browser${path}`).catch(() => null);
    response.writeHead(body ? 200 : 404, { "Content-Type": types[extname(path)] ?? "application/octet-stream" }).end(body);
  }).listen(new URL(process.env.UI_URL).port, "127.0.0.1");
  t.after(() => files.close().closeAllConnections());

  const { page, shot } = await openPage(t);
  await page.goto(`${process.env.UI_URL}/?app=research`);
  for (const [message, answer] of [["What is 6 * 7?", "6 * 7 is 42."], ["I prefer Finnish", "I will remember that you prefer Finnish"]]) {
    await page.locator("textarea").last().fill(message);
    await page.keyboard.press("Enter");
    await page.getByText(answer).first().waitFor();
  }
  await page.getByRole("tab", { name: "State" }).click();
  await page.locator("app-state-tab").getByText("user:preferred_language").waitFor();
  await shot("adk-ui");
});
