// The transcript. `last` is the event up to which it is complete, and only the events after that are ever asked for.

import { all, call, on, one, parse, recount, toast } from "./app.js";
import { guard, refreshCards } from "./cards.js";
import { follow } from "./following.js";
import "./composer.js";
import "./search.js";

const NEAR_END_PX = 80;
const EVENTS_AT_A_TIME = 60;
const STRETCHES_TO_CATCH_UP = 10;
const RETRY_MS = 1000;
const main = one("#main"), scroller = one("#scroller"), items = one("#items"), older = one("#older");
const path = `/chats/${main.dataset.chat}`;
let state = JSON.parse(main.dataset.state), last = Number(main.dataset.last);
let isInThePast = last < state.last; // After a jump to something that search has found.
let wasAtEnd = true;

const remember = (name, value) => (document.cookie = `${name}=${value}; path=/; samesite=lax; max-age=31536000`);
const counted = (number, noun) => `${number} ${noun}${number === 1 ? "" : "s"}`;
const isAtEnd = () => scroller.scrollHeight - scroller.scrollTop - scroller.clientHeight < NEAR_END_PX;
const toEnd = () => (scroller.scrollTop = scroller.scrollHeight);
const stretch = (query) => call(`${path}/items?${new URLSearchParams(query)}`);

// One change to the transcript at a time.
let work = Promise.resolve();
const inTurn = (change) => (work = work.then(change).catch((error) => toast(error.message)));

function stayingAtEnd(change) {
  const stay = isAtEnd() && !isInThePast;
  change();
  if (stay) toEnd();
  noteScroll();
}

function noteScroll() {
  wasAtEnd = isAtEnd();
  one("#latest").hidden = wasAtEnd && !isInThePast;
}

function say(element, text) {
  if (element.textContent !== text) element.textContent = text;
}

function showProblem(text = "") {
  say(one("#problem"), text);
  one("#problem").hidden = !text;
}

function tidy() {
  for (const group of all(".steps + .steps", items)) {
    const first = group.previousElementSibling;
    first.append(...all(".step", group));
    first.open ||= group.open;
    group.remove();
  }
  for (const group of all(".steps", items)) {
    const names = all(".step > summary > :first-child", group).map((name) => name.textContent);
    say(one("summary", group), `${counted(names.length, "tool call")}: ${[...new Set(names)].join(", ")}`);
  }
  one("#start").hidden = Boolean(items.children.length) || !older.hidden;
}

function setOlder(before) {
  Object.assign(older, { hidden: !before }).dataset.before = before ?? "";
  nearTop.unobserve(older); // Observing it anew reports it again, if it is still in sight.
  nearTop.observe(older);
}

async function loadOlder() {
  if (older.hidden) return;
  const found = await stretch({ before: older.dataset.before });
  const fromEnd = scroller.scrollHeight - scroller.scrollTop;
  items.prepend(parse(found.html));
  setOlder(found.older);
  tidy();
  scroller.scrollTop = scroller.scrollHeight - fromEnd;
}

// If very much has happened, or with an `after` of 0, the newest takes the place of all and the rest comes by scrolling.
async function advanceTo(end, after = last) {
  const added = new DocumentFragment();
  let found = { older: end + 1 };
  for (let left = after ? STRETCHES_TO_CATCH_UP : 1; left && found.older; left--) {
    found = await stretch({ after, before: found.older });
    added.prepend(parse(found.html));
  }
  guard(added);
  const spoken = all(".message.agent .prose, .notice p, .request[data-open] h2", added).map((it) => it.textContent);
  if (after && spoken.length) one("#news").textContent = spoken.join("\n");
  stayingAtEnd(() => {
    if (found.older || !after) {
      items.replaceChildren();
      setOlder(found.older);
    }
    items.append(added);
    tidy();
    showActivity();
  });
  last = end;
}

function showActivity() {
  const { running, queued, putOff = [], subagents, draft } = state;
  const waiting = queued.length > putOff.length ? "Waiting to start" : "A job waits for the end of quiet hours";
  const doing = [
    running.length > subagents && "Working",
    subagents && `${counted(subagents, "subagent")} working`,
    queued.length && (running.length ? `${queued.length} queued` : waiting),
  ].filter(Boolean);
  say(one("#working"), doing.join(" · "));
  one("#stop").hidden = !doing.length;
  one("#draft").hidden = !draft || isInThePast;
  one("#draft .prose").replaceChildren(parse(draft ?? ""));
  one("#newer").hidden = !isInThePast;
  say(one("#agent"), state.agent ? `Agent: ${state.agent}` : "");
  one("#ask-mode").hidden = !state.askMode;
  one("#no-sandbox").hidden = !state.open;
  showProblem(state.problem);
}

let isDue = false, requestsSeen = JSON.stringify(state.requests);
function catchUp() {
  if (isDue) return;
  isDue = true;
  inTurn(async () => {
    isDue = false;
    const now = state;
    try {
      // The log is shorter than before once a backup has been restored.
      if (now.last !== last && !isInThePast) await advanceTo(now.last, now.last > last ? last : 0);
      else stayingAtEnd(showActivity);
      await refreshCards((id) => now.requests[id], stayingAtEnd);
    } catch (error) {
      fail(error);
      setTimeout(catchUp, RETRY_MS);
    }
    if (requestsSeen !== (requestsSeen = JSON.stringify(now.requests))) recount();
  });
}

function receive(now) {
  state = now;
  catchUp();
}

function fail(error) {
  showProblem(error.code ? error.message : "Not connected. Trying again; your draft is kept.");
}

async function toLatest() {
  if (isInThePast) {
    isInThePast = false;
    history.replaceState(null, "", path);
    await advanceTo(state.last, 0);
  }
  toEnd();
}

const nearTop = new IntersectionObserver(([seen]) => seen.isIntersecting && inTurn(loadOlder), { root: scroller, rootMargin: "400px" });
new ResizeObserver(() => wasAtEnd && !isInThePast && toEnd()).observe(scroller);
scroller.addEventListener("scroll", noteScroll);

on("click", "#older", () => inTurn(loadOlder));
on("click", "#latest", () => inTurn(toLatest));
on("sent", "#composer", () => inTurn(toLatest));
on("answered", ".request", catchUp);
on("click", "#newer", () => inTurn(async () => {
  await advanceTo(Math.min(last + EVENTS_AT_A_TIME, state.last));
  isInThePast = last < state.last;
  showActivity();
}));
on("change", "#debug", (toggle) => {
  remember("debug", toggle.checked ? "on" : "");
  inTurn(() => advanceTo(last, 0).then(toEnd));
});
on("click", "[data-rest]", (button) => inTurn(async () => {
  const item = button.closest("[id^=line-]"), event = parseInt(item.id.slice("line-".length));
  const { html } = await stretch({ after: event - 1, before: event + 1, whole: "" });
  const whole = parse(html).getElementById(item.id);
  item.replaceWith(Object.assign(whole, { open: true, tabIndex: -1 }));
  whole.focus({ preventScroll: true });
}));
on("click", "[data-copy]", async (button) => {
  const code = one("code", button.closest(".code"));
  try {
    await navigator.clipboard.writeText(code.textContent);
    toast("Copied.");
  } catch {
    getSelection().selectAllChildren(code); // A page on plain HTTP has no clipboard.
  }
});
document.addEventListener("waiting", ({ detail }) => {
  for (const link of all("#chats [data-chat]")) {
    const count = Object.values(detail).filter((chat) => chat === link.dataset.chat).length;
    Object.assign(one(".count", link), { hidden: !count }).firstChild.textContent = count;
  }
});

async function jumpTo(event) {
  const find = () => one(`[id="line-${event}"]:not(.debug), [id^="line-${event}."]`);
  while (!find() && Number(older.dataset.before) > event) await loadOlder();
  for (let fold = find()?.closest("details"); fold; fold = fold.parentElement.closest("details")) fold.open = true;
  find()?.classList.add("found");
  find()?.scrollIntoView({ block: "center" });
  noteScroll();
}

remember("chat", main.dataset.chat);
tidy();
showActivity();
toEnd();
if (Number(main.dataset.at)) inTurn(() => jumpTo(Number(main.dataset.at)));
nearTop.observe(older);
follow(path, receive, fail);
