import assert from "node:assert/strict";
import { test } from "node:test";

import { isCutShort } from "../../../web_demo/duplex_web/static/call/webm.js";
import { entriesOf } from "../../../web_demo/duplex_web/static/recordings/entries.js";

test("a recorded failure is worded from its code, and names no address", () => {
  const failure = (code) => ({ type: "failure", t: 0, error: { code, message: "http://models.test broke (SomeError)" } });
  const [known, unknown] = entriesOf({ transcript: [], events: ["model_error", "http_500"].map(failure) });
  assert.match(known.text, /A model failed/);
  assert.doesNotMatch(known.text + unknown.text, /models\.test|SomeError/);
});

test("a WebM is cut short only if its header promises more", async () => {
  const webm = (size) => `1a45dfa3 82 0000 18538067 ${size} 000000`;
  const files = [webm("0100000000000004"), webm("0100000000000003"), webm("01ffffffffffffff"), "0000002066747970", ""];
  const answers = files.map((hex) => isCutShort(new Blob([Buffer.from(hex.replaceAll(" ", ""), "hex")])));
  assert.deepEqual(await Promise.all(answers), [true, false, false, false, false]);
});
