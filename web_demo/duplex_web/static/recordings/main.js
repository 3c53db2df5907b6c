// Lists the recordings, and opens the one that the part after # names.

import { byId, element } from "../view/element.js";
import { drawNotices } from "../view/notices.js";
import { fetchRecordings, mediaUrl } from "./api.js";
import { showCaptions } from "./captions.js";
import { clock, entriesOf } from "./entries.js";
import { showLanes } from "./lanes.js";

const [list, none, older, opened, title, unfinished, player] = ["list", "none", "older", "opened", "name", "unfinished", "player"].map(byId);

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
  tell();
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
    if (!signal.aborted) tell(`That recording cannot be opened: ${reasonOf(error)}.`);
  }
}

function seek(time) {
  player.currentTime = time;
}

function report(error) {
  tell(`The recordings cannot be shown: ${reasonOf(error)}.`);
}

function reasonOf(error) {
  return error instanceof TypeError ? "the server cannot be reached. Check that it is running, and reload the page" : error.message;
}

function tell(text) {
  drawNotices(text ? { recordings: { kind: "problem", text } } : {}, () => tell());
}

older.addEventListener("click", () => listMore().catch(report));
addEventListener("hashchange", open);
listMore().then(open, report);
