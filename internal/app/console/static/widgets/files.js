// The parts of a message or an artifact that are files.
import { fileName } from "../model/attachments.js";
import { count, h } from "./elements.js";

/**
 * A link to another site, or only its text if the address is not a web page's.
 * @param {string} address
 * @param {string} text
 */
export function outsideLink(address, text) {
  return /^https?:\/\//i.test(address) ? h("a", { href: address, target: "_blank", rel: "noreferrer" }, text) : text;
}

/**
 * A part as a picture, if it is one that cannot hold a script.
 * @param {Part} part
 */
export function picture({ inlineData: file }) {
  if (!file || !/^image\/(png|jpeg|gif|webp)$/.test(file.mimeType)) return null;
  return h("img", { src: `data:${file.mimeType};base64,${file.data}`, alt: file.displayName ?? "An image" });
}

/** @param {string} base64 */
export function sizeOf(base64) {
  const bytes = Math.floor((base64.replace(/=+$/, "").length * 3) / 4);
  return bytes < 1000 ? count(bytes, "byte") : `${Math.round(bytes / 1000).toLocaleString()} kB`;
}

/**
 * A file in a message. One that is only an address is never fetched.
 * @param {Part} part
 */
export function fileView(part) {
  const { inlineData, fileData } = part;
  const name = h("bdi", null, outsideLink(fileData?.fileUri ?? "", fileName(part)));
  const detail = inlineData ? sizeOf(inlineData.data) : fileData?.mimeType;
  return picture(part) ?? h("div", { class: "dim" }, "File: ", name, detail && ` (${detail})`);
}

/**
 * @param {string} name
 * @param {BlobPart} content
 */
export function download(name, content) {
  // With this type, a browser saves the file and never runs it.
  const address = URL.createObjectURL(new Blob([content], { type: "application/octet-stream" }));
  const link = document.createElement("a");
  link.href = address;
  link.download = name;
  link.click();
  setTimeout(() => URL.revokeObjectURL(address), 60_000);
}
