// Lists the recordings, and opens the one that the part after # names.

import { element } from "../element.js";
import { dismiss, notify } from "../notices.js";
import { fetchRecordings, mediaUrl } from "./api.js";
import { showCaptions } from "./captions.js";
import { clock, entriesOf } from "./entries.js";
import { showLanes } from "./lanes.js";

const [list, none, older, opened, title, unfinished, player] = ["list", "none", "older", "opened", "name", "unfinished", "player"].map(
  (id) => document.getElementById(id),
);

let oldest = "";
let opening = new AbortController();

async function listMore() {
  older.hidden = true;
  const { data, has_more } = await (await fetchRecordings(`?before=${encodeURIComponent(oldest)}`)).json();
  for (const { name, started_at, seconds } of data) {
    const link = element("a", started_at ? new Date(started_at).toLocaleString() : name, { href: `#${name}` });
    link.append(element("small", seconds === null ? "" : clock(seconds)));
    list.appendChild(element("li")).append(link);
    oldest = name;
  }
  older.hidden = !has_more;
  none.hidden = list.childElementCount > 0;
}

async function open() {
  opening.abort();
  const { signal } = (opening = new AbortController());
  const name = location.hash.slice(1);
  dismiss("open");
  for (const link of list.querySelectorAll("a")) link.ariaCurrent = String(link.hash === location.hash);
  opened.hidden = true;
  player.removeAttribute("src");
  player.load();
  if (!name) return;
  try {
    const recording = await (await fetchRecordings(`/${encodeURIComponent(name)}`, signal)).json();
    const entries = entriesOf(recording);
    const followers = [showLanes(entries, recording.seconds, seek), showCaptions(entries, seek, (file) => mediaUrl(name, file, signal))];
    player.ontimeupdate = () => followers.forEach((follow) => follow(player.currentTime));
    player.ontimeupdate();
    title.textContent = name;
    unfinished.hidden = recording.is_complete;
    opened.hidden = false;
    player.src = await mediaUrl(name, "call.wav", signal);
  } catch (error) {
    if (!signal.aborted) notify("open", `That recording cannot be opened: ${error.message}.`);
  }
}

function seek(time) {
  player.currentTime = time;
}

function report(error) {
  notify("list", `The recordings cannot be shown: ${error.message}.`);
}

older.addEventListener("click", () => listMore().catch(report));
addEventListener("hashchange", open);
listMore().then(open, report);
