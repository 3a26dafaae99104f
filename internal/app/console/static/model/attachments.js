// The files of messages that the server does not have yet. They are too large for localStorage, so IndexedDB holds them.
import { del, get, set } from "../vendor/idb-keyval.js";
import { newId } from "./api.js";

/** A request has 16 MiB, and base64 adds a third. */
const MAX_FILE_BYTES = 11 << 20;

/**
 * @param {File} file
 * @returns {Promise<Part>}
 */
export async function readFile(file) {
  if (file.size === 0 || file.size > MAX_FILE_BYTES) throw new Error(`${file.name} is empty or over 11 MiB. Choose another file.`);
  const address = await readBlob(file, "readAsDataURL");
  const data = address.split(",").at(-1) ?? "";
  return { inlineData: { mimeType: file.type || "text/plain", displayName: file.name, data } };
}

/**
 * @param {Blob} blob
 * @param {"readAsDataURL" | "readAsText"} method
 * @returns {Promise<string>}
 */
export function readBlob(blob, method) {
  return new Promise((resolve, reject) => {
    const reader = new FileReader();
    reader.onerror = () => reject(reader.error);
    reader.onload = () => resolve(String(reader.result));
    reader[method](blob);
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
