// Forms over drafts. A field shows its draft's text and writes each keystroke back.
import { button, code, errorBox, h, row } from "./elements.js";
import { focusAfterDraw } from "./focus.js";

/** @typedef {import("../model/drafts.js").Draft} Draft */
/** @typedef {import("./elements.js").Child} Child */
/** @typedef {import("./elements.js").Elements} Elements */

/** @param {Draft} draft */
const formId = (draft) => encodeURIComponent(`${draft.kind} ${draft.subject}`);

/** @param {Draft} draft */
const openerId = (draft) => `open-${formId(draft)}`;

/**
 * A button that opens a form. If the form is open, what has been typed stays.
 * @param {string} label
 * @param {Draft} draft
 * @param {() => Record<string, string>} fields
 * @param {Elements["button"]} properties
 */
export function opener(label, draft, fields, properties = {}) {
  const open = () => {
    if (!draft.isOpen) draft.set(fields());
    focusAfterDraw(formId(draft));
  };
  return button(label, open, { id: openerId(draft), "aria-expanded": draft.isOpen, ...properties });
}

/**
 * A form, if its draft is open. When it closes, the focus goes back to its opener.
 * @param {Draft} draft
 * @param {string} verb The label of the button that submits it.
 * @param {() => Promise<unknown>} work
 * @param {() => Child[]} fields
 */
export function form(draft, verb, work, fields) {
  if (!draft.isOpen) return null;
  const cancel = () => {
    if (!draft.busy) draft.close();
  };
  /** @param {SubmitEvent} event */
  const onSubmit = (event) => {
    event.preventDefault();
    draft.submit(work);
  };
  /** @param {KeyboardEvent} event */
  const onKeyDown = (event) => {
    if (event.key === "Escape" && !event.isComposing) cancel();
  };
  return h("form", { id: formId(draft), class: "form", "data-return": openerId(draft), onSubmit, onKeyDown },
    ...fields(),
    draft.problem && errorBox(draft.problem),
    row(h("button", { class: "primary", "aria-disabled": draft.busy }, verb), button("Cancel", cancel)));
}

/**
 * @param {Draft} draft
 * @param {string} name
 */
function boundTo(draft, name) {
  return {
    value: draft.get(name),
    // What is typed while the form is being submitted would go when it closes.
    readOnly: draft.busy,
    /** @param {{currentTarget: {value: string}}} event */
    onInput: (event) => draft.set({ [name]: event.currentTarget.value }),
  };
}

/**
 * @param {string} label
 * @param {Child} control
 */
export const labelled = (label, control) => h("label", { class: "field" }, h("span", null, label), control);

/**
 * @param {string} label
 * @param {Draft} draft
 * @param {string} name
 * @param {{type?: "number" | "datetime-local", placeholder?: string, required?: boolean, min?: number, dir?: "ltr"}} properties
 */
export function lineField(label, draft, name, properties = {}) {
  const all = { dir: "auto", autocomplete: "off", ...boundTo(draft, name), ...properties };
  return labelled(label, h("input", /** @type {Elements["input"]} */ (all)));
}

/**
 * @param {string} label
 * @param {Draft} draft
 * @param {string} name
 * @param {Elements["textarea"]} properties
 */
export function textField(label, draft, name, properties = {}) {
  return labelled(label, h("textarea", { dir: "auto", rows: 3, "aria-label": label, ...boundTo(draft, name), ...properties }));
}

/**
 * Returns a field's text, without the space around it. It fails if that leaves nothing.
 * @param {Draft} draft
 * @param {string} name
 * @param {string} what
 */
export function required(draft, name, what) {
  const text = draft.get(name).trim().toWellFormed();
  if (text === "") throw new Error(`Give ${what}.`);
  return text;
}

/**
 * Says that a form's subject is no longer as the form found it. Saving is refused until the user has taken note.
 * @param {Draft} draft Its field "base" has the subject as it was.
 * @param {string} now The subject as it is, or "" if it is gone.
 * @param {() => Promise<unknown>} work
 */
export function conflict(draft, now, work) {
  const base = draft.get("base");
  if (now === base || draft.busy) return null;
  const overwrite = () => {
    draft.set({ base: now });
    draft.submit(work);
  };
  const change = base === "" ? "This has a value already:" : "This has changed since you began to edit it. It is now:";
  return h("div", { class: "conflict", role: "status", "data-return": openerId(draft) },
    now === "" ? "This has been deleted since you began to edit it." : [change, code(now)],
    row(button("Save mine anyway", overwrite)));
}
