// The way into a server that asks for a key. A call uses only a short-lived secret, and nothing is stored.

import { askForKey, giveKey } from "../view/key-dialog.js";

const ANSWER_MS = 10000;
// No other transport, and no second try, would fare better.
const FINAL = ["call_not_found", "client_secret_expired", "invalid_api_key", "origin_not_allowed", "proxy_needs_key", "quota_exceeded", "server_stopping", "too_many_calls"];

let credential = "";
takeSecretFromLink();
addEventListener("hashchange", takeSecretFromLink);

/** What a link needs to call: `secret`, which is "" if the server asks for none, and `iceServers`. */
export async function obtainPass() {
  while (true) {
    try {
      const isKey = credential && !credential.startsWith("ek_");
      const secret = isKey ? (await ask("POST", "v1/realtime/client_secrets", credential)).value : credential;
      return { secret, iceServers: await ask("GET", "ice-servers", secret) };
    } catch (error) {
      if (error.code === "client_secret_expired") credential = await askUser("The secret has expired. Ask for a new link.");
      else if (error.code === "invalid_api_key") credential = await askUser(credential && `The server refused that ${credential.startsWith("ek_") ? "link or secret" : "key"}.`);
      else throw error;
    }
  }
}

export function authorization(secret) {
  return secret ? { Authorization: `Bearer ${secret}` } : {};
}

/** An error for the server's `{code, message}`. */
export function refusal({ code, message }) {
  return Object.assign(new Error(message), { code, isFinal: FINAL.includes(code) });
}

export async function refusalIn(response) {
  const body = await response.json().catch(() => null);
  return refusal(body?.error ?? { message: `the server answered ${response.status}` });
}

export async function ask(method, path, bearer) {
  const response = await fetch(path, { method, headers: authorization(bearer), signal: AbortSignal.timeout(ANSWER_MS) });
  if (!response.ok) throw await refusalIn(response);
  return response.json();
}

async function askUser(why) {
  const typed = await askForKey(why);
  if (typed === null) throw refusal({ code: "no_key", message: "the user gave no key" });
  return typed;
}

/** The part after # reaches no server and no log. */
function takeSecretFromLink() {
  const secret = location.hash.match(/^#secret=([\w-]+)/)?.[1];
  if (!secret) return;
  credential = secret;
  giveKey(secret);
  history.replaceState(null, "", location.pathname + location.search);
}
