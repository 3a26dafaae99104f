import { button, byId, fill } from "./dom.js";
import { model, on, say, stop } from "./model.js";

const form = byId("composer", HTMLFormElement);
const message = byId("message", HTMLTextAreaElement);
const files = byId("files", HTMLInputElement);
const suggestions = byId("suggestions", HTMLElement);

/** A request has 16 MiB, and base64 adds a third. */
const MAX_FILE_BYTES = 11 << 20;

/** @type {Part[]} */
let attached = [];

/** @param {Part[]} parts */
function setAttached(parts) {
  attached = parts;
  fill(byId("attached", HTMLElement), ...parts.map((part) =>
    button(`${part.inlineData?.displayName} ×`, () => setAttached(attached.filter((other) => other !== part)), { className: "badge", title: "Remove" })));
}

/**
 * @param {File} file
 * @returns {Promise<Part>}
 */
function read(file) {
  return new Promise((resolve, reject) => {
    if (file.size === 0 || file.size > MAX_FILE_BYTES) throw new Error(`${file.name} is empty or over 11 MiB. Choose another file.`);
    const reader = new FileReader();
    reader.onerror = () => reject(reader.error);
    reader.onload = () => resolve({ inlineData: { mimeType: file.type || "text/plain", displayName: file.name, data: String(reader.result).split(",").at(-1) ?? "" } });
    reader.readAsDataURL(file);
  });
}

files.onchange = async () => {
  const chosen = [...(files.files ?? [])];
  files.value = "";
  setAttached([...attached, ...(await Promise.all(chosen.map(read)))]);
};
byId("attach", HTMLElement).onclick = () => files.click();
byId("stop", HTMLElement).onclick = stop;

message.onkeydown = (event) => {
  if (event.key !== "Enter" || event.shiftKey || event.isComposing) return;
  event.preventDefault();
  form.requestSubmit();
};

form.onsubmit = (event) => {
  event.preventDefault();
  const parts = [...(message.value.trim() ? [{ text: message.value }] : []), ...attached];
  if (model.running || parts.length === 0) return;
  message.value = "";
  setAttached([]);
  say(parts);
};

on("chat", () => {
  byId("send", HTMLElement).hidden = model.running;
  byId("stop", HTMLElement).hidden = !model.running;
  fill(suggestions, ...(model.info.suggestions?.[model.app] ?? []).map((text) => button(text, () => model.running || say([{ text }]), { className: "" })));
});
