// Asks the user for a key.

const [dialog, reason, input] = ["access", "access-reason", "key"].map((id) => document.getElementById(id));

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
