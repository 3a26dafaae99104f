import { parse } from "./api.js";
import { button, fill, h, heading, hint, pretty } from "./dom.js";
import { changesOf, messageOf, METADATA, turnsOf } from "./events.js";
import { describe, model, patch, redraw } from "./model.js";

/** @param {string} key */
const scopeOf = (key) => key.match(/^(user|app|temp):/)?.[0] ?? "";

/**
 * Turns a card into a form.
 * @param {HTMLElement} card
 * @param {string} key empty for a new one
 * @param {string} value
 */
function edit(card, key, value) {
  const name = h("input", { value: key, ariaLabel: "Key", placeholder: "key, user:key or app:key", readOnly: key !== "" });
  const box = h("textarea", { value, rows: Math.min(12, value.split("\n").length + 1), ariaLabel: "Value", placeholder: '"text", 42 or {"any": "JSON"}' });
  const problem = h("div", { role: "alert" });
  const save = async () => {
    try {
      if (scopeOf(name.value) === "temp:") throw new Error("A temp: key lasts one turn and is never stored. Choose another scope.");
      await patch({ stateDelta: { [name.value]: parse(box.value) } });
    } catch (error) {
      fill(problem, h("p", { className: "error" }, error instanceof SyntaxError ? "That is not JSON. Put text in double quotes." : describe(error)));
    }
  };
  card.className = "card";
  fill(card, name, box, problem, h("div", { className: "row" }, button("Save", save, { className: "primary" }), button("Cancel", () => redraw("panel"), { className: "" })));
  (key ? box : name).focus();
}

/**
 * @param {string} key
 * @param {unknown} value
 * @param {boolean} changed
 */
function entry(key, value, changed) {
  const temp = scopeOf(key) === "temp:";
  /** @type {HTMLElement} */
  const card = h("div", { className: `card ${temp ? "temp" : changed ? "changed" : ""}` },
    h("div", { className: "row" }, h("code", { className: "grow" }, key),
      !temp && button("Edit", () => edit(card, key, pretty(value)), { ariaLabel: `Edit ${key}` }),
      !temp && button("Delete", () => patch({ stateOps: [{ op: "delete", key }] }), { ariaLabel: `Delete ${key}` })),
    h("div", { className: "row" }, h("pre", { className: "grow" }, pretty(value)),
      (temp || changed) && h("span", { className: "badge" }, temp ? "not stored" : "changed")));
  return card;
}

export async function statePanel() {
  const rewound = model.last?.actions?.rewindBeforeInvocationId ? [model.last] : null;
  const latest = rewound ?? [...turnsOf(model.events).values()].findLast(messageOf) ?? [];
  const changed = new Set(latest.flatMap(changesOf).map(({ key }) => key));
  const values = Object.entries({ ...model.state, ...model.temp }).filter(([key]) => key !== METADATA);
  const scopes = [
    ["", "Session", "this conversation"],
    ["user:", "User", `all of ${model.user}’s sessions`],
    ["app:", "App", "every user"],
    ["temp:", "Temporary", model.running || Object.keys(model.temp).length === 0 ? "one turn" : "gone since the last turn ended"],
  ];
  /** @type {HTMLElement} */
  const adder = h("div", { className: "row" }, button("Add a key", () => edit(adder, "", ""), { className: "" }));
  return [
    ...scopes.flatMap(([prefix, title, note]) => {
      const own = values.filter(([key]) => scopeOf(key) === prefix).map(([key, value]) => entry(key, value, changed.has(key)));
      const removed = [...changed].filter((key) => scopeOf(key) === prefix && prefix !== "temp:" && !(key in model.state));
      return [heading(title, note), ...own, removed.length > 0 && hint(`Just deleted: ${removed.join(", ")}`),
        own.length === 0 && hint(model.session ? "Nothing." : "Shown once the session starts.")];
    }),
    adder,
  ];
}
