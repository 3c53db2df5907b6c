// Asks the user for a key.

import { byId } from "./element.js";

const [dialog, reason, input] = ["access", "access-reason", "key"].map(byId);

/** Resolves to what was typed, or to null if the user cancels. */
export async function askForKey(why) {
  reason.textContent = why;
  dialog.returnValue = "";
  dialog.showModal();
  await new Promise((resolve) => dialog.addEventListener("close", resolve, { once: true }));
  const typed = input.value.trim();
  input.value = "";
  return dialog.returnValue === "connect" ? typed : null;
}

/** Answers the dialog, if it is open, as though the user had typed `key`. */
export function giveKey(key) {
  if (!dialog.open) return;
  input.value = key;
  dialog.close("connect");
}
