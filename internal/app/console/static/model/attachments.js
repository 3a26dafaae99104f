// The files of messages that the server does not have yet. They are too large for localStorage, so IndexedDB holds them.
import { del, get, set } from "../vendor/idb-keyval.js";
import { newId } from "./api.js";

/** A request has 16 MiB, and base64 adds a third. */
const MAX_FILE_BYTES = 11 << 20;

/**
 * @param {File} file
 * @returns {Promise<Part>}
 */
export function readFile(file) {
  return new Promise((resolve, reject) => {
    if (file.size === 0 || file.size > MAX_FILE_BYTES) throw new Error(`${file.name} is empty or over 11 MiB. Choose another file.`);
    const reader = new FileReader();
    reader.onerror = () => reject(reader.error);
    reader.onload = () => {
      const data = String(reader.result).split(",").at(-1) ?? "";
      resolve({ inlineData: { mimeType: file.type || "text/plain", displayName: file.name, data } });
    };
    reader.readAsDataURL(file);
  });
}

/** @param {Part} part */
export function fileName({ inlineData, fileData }) {
  return inlineData?.displayName ?? fileData?.displayName ?? fileData?.fileUri ?? inlineData?.mimeType ?? "A part";
}

/**
 * @param {Part} part
 * @returns {Promise<Attachment>}
 */
export async function keepAttachment(part) {
  const id = newId();
  await set(id, JSON.stringify(part));
  return { id, name: fileName(part) };
}

/**
 * @param {Attachment} attachment
 * @returns {Promise<Part>}
 */
export async function partOf({ id, name }) {
  /** @type {string | undefined} */
  const text = await get(id);
  if (!text) throw new Error(`The browser no longer has ${name}. Edit the message, and attach it again.`);
  return JSON.parse(text);
}

/** @param {string} id */
export const dropAttachment = (id) => del(id);
