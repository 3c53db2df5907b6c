// The stages of a reply's delay, in order.

export const STAGES = {
  detection: "End of speech",
  recognition: "Recognition",
  first_token: "First token",
  first_clause: "First clause",
  synthesis: "Voice",
  hold: "Waiting",
};
