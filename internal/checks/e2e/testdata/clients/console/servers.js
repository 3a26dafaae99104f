// Runs "hearth dev" for the console's tests, and has an app made for them.
import assert from "node:assert/strict";
import { spawn, spawnSync } from "node:child_process";
import { once } from "node:events";
import fs from "node:fs";
import http from "node:http";
import os from "node:os";
import path from "node:path";
import { setTimeout as sleep } from "node:timers/promises";

// eventually retries an assertion about something that another process does.
export async function eventually(check) {
  const deadline = Date.now() + 30_000;
  for (;;) {
    try {
      return await check();
    } catch (error) {
      if (Date.now() > deadline) throw error;
    }
    await sleep(30);
  }
}

// startServer runs the server in a new directory, which has the given files. It stops when the test t ends.
export async function startServer(t, flags = [], files = {}) {
  const dir = fs.mkdtempSync(path.join(os.tmpdir(), "hearth-console-"));
  const options = { cwd: dir, env: { PATH: process.env.PATH, HOME: dir } };
  let child;
  const server = {
    dir,
    url: "",
    write(name, text) {
      fs.mkdirSync(path.dirname(path.join(dir, name)), { recursive: true });
      fs.writeFileSync(path.join(dir, name), text);
    },
    // start keeps the address of the first start.
    async start(...more) {
      const address = server.url ? new URL(server.url).host : "127.0.0.1:0";
      child = spawn(process.env.HEARTH_PROGRAM, ["dev", "--addr", address, ...flags, ...more], options);
      let printed = "";
      server.url = await new Promise((resolve, reject) => {
        child.stderr.on("data", (data) => (printed += data));
        child.stdout.on("data", (data) => {
          printed += data;
          const listening = printed.match(/Open (\S+) for the console/);
          if (listening) resolve(listening[1]);
        });
        child.on("exit", () => reject(new Error(`the server exited: ${printed}`)));
      });
    },
    async kill() {
      if (child.exitCode !== null || child.signalCode !== null) return;
      child.kill("SIGKILL");
      await once(child, "exit");
    },
    command: (...args) => spawnSync(process.env.HEARTH_PROGRAM, args, { ...options, encoding: "utf8" }),
    async call(method, route, body) {
      const response = await fetch(server.url + route, { method, headers: { Connection: "close" }, body: JSON.stringify(body) });
      const text = await response.text();
      assert.ok(response.ok, `${method} ${route}: ${text}`);
      return JSON.parse(text);
    },
    // user returns a client for one user of an app.
    user(app, name) {
      const root = `/apps/${app}/users/${encodeURIComponent(name)}`;
      const call = (method, route, body) => server.call(method, root + route, body);
      const get = (session) => call("GET", `/sessions/${session}`);
      return {
        call,
        get,
        at: (session = "") => `${server.url}/#${new URLSearchParams({ app, user: name, session })}`,
        create: (sessionId, state = {}, events = []) => call("POST", "/sessions", { sessionId, state, events }),
        patch: (session, stateDelta) => call("PATCH", `/sessions/${session}`, { stateDelta }),
        sessions: async () => (await call("GET", "/sessions")).map(({ id }) => id),
        say: (sessionId, text, stateDelta) =>
          server.call("POST", "/run", { appName: app, userId: name, sessionId, createSession: true, stateDelta, newMessage: { parts: [{ text }] } }),
        // said lists the texts of a session's log, rewound ones too.
        said: async (session) => (await get(session)).events.flatMap((event) => event.content?.parts.flatMap((part) => part.text ?? []) ?? []),
      };
    },
  };
  for (const [name, text] of Object.entries(files)) server.write(name, text);
  t.after(async () => {
    await server.kill();
    fs.rmSync(dir, { recursive: true });
  });
  await server.start();
  return server;
}

// startGate serves a tool that answers only when the test lets it.
async function startGate(t) {
  const held = [];
  const endpoint = http.createServer((_, response) => held.push(response));
  await once(endpoint.listen(0, "127.0.0.1"), "listening");
  t.after(() => endpoint.close().closeAllConnections());
  const isHolding = () => held.some((response) => !response.destroyed);
  const entered = () => eventually(() => assert.ok(isHolding(), "the tool has not been called"));
  return {
    url: `http://127.0.0.1:${endpoint.address().port}`,
    entered,
    async release() {
      await entered();
      for (const response of held.splice(0)) response.end("{}");
    },
  };
}

// startLab serves the app "lab". It repeats what it is told, and "wait" holds its turn at the gate.
export async function startLab(t, flags = [], files = {}) {
  const gate = await startGate(t);
  const server = await startServer(t, ["--agents", "agents", ...flags], {
    "agents/lab/root_agent.yaml": `
name: clerk
instruction: Serve. The pass is {temp:pass?}.
tools:
  - {name: HttpTool, args: {name: wait, method: GET, idempotent: true, url: "${gate.url}"}}
  - {name: HttpTool, args: {name: refund, method: GET, require_confirmation: true, url: "${gate.url}"}}
  - {name: save_note, args: {require_confirmation: staff}}
  - name: schedule_run
`,
    "agents/lab/script.yaml": `
suggestions: [hello]
rules:
  - {after: wait, say: Waited.}
  - {after: refund, say: Refunded.}
  - {after: save_note, say: '{{or (index .Result "approver_reason") "Noted."}}'}
  - {after: schedule_run, say: I will remind you.}
  - {user: ^wait, call: wait}
  - {user: ^refund, call: refund}
  - {user: ^note, call: save_note, args: {title: <b>Lamp</b>, content: Broken}}
  - {user: ^remind, call: schedule_run, args: {message: Water the fern., delay_seconds: 1}}
  - {user: '(?s)^say (?P<text>.*)', say: '{{.text}}'}
  - {say: 'Heard: {{.User}}'}
`,
    "agents/needy/root_agent.yaml": "name: needy\ninstruction: Serve {shop}.",
    "agents/needy/script.yaml": "agent: needy\nrules: [{say: 'Welcome to {{find `Serve (\\w+)` .Instruction}}.'}]",
    ...files,
  });
  return Object.assign(server, { gate });
}
