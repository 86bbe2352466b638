// Hearing of a chat's state. A browser has six connections to a site for all of its tabs, so a hidden tab holds none,
// and of the visible ones only the last few to be used hold a stream. The others ask now and then.

import { call } from "./app.js";

const MOST_STREAMS = 3;
const ASK_EVERY_MS = 2000;
const RETRY_MS = 1000;

export function follow(path, receive, fail) {
  const tabs = new BroadcastChannel("streams"), me = Math.random(), usedSince = new Set();
  let stream, timer, round = 0;

  function stop() {
    stream?.close();
    stream = null;
    clearTimeout(timer);
    return ++round;
  }

  async function ask() {
    const mine = stop();
    let wait = ASK_EVERY_MS;
    try {
      const state = await call(`${path}/now`);
      if (mine !== round) return;
      receive(state);
      if (usedSince.size < MOST_STREAMS) return listen();
    } catch (error) {
      if (mine !== round) return;
      fail(error);
      if (error.code !== "logged_out") wait = RETRY_MS;
    }
    timer = setTimeout(ask, wait);
  }

  function listen() {
    stop();
    stream = new EventSource(`${path}/events`);
    stream.onmessage = ({ data }) => receive(JSON.parse(data));
    stream.onerror = () => {
      stop();
      timer = setTimeout(ask, RETRY_MS);
    };
  }

  function begin() {
    if (document.hidden) return end();
    usedSince.clear();
    tabs.postMessage({ tab: me, isListening: true });
    listen();
  }

  function end() {
    stop();
    tabs.postMessage({ tab: me, isListening: false });
  }

  tabs.onmessage = ({ data }) => {
    usedSince[data.isListening ? "add" : "delete"](data.tab);
    if (stream && usedSince.size >= MOST_STREAMS) ask();
  };
  document.addEventListener("visibilitychange", begin);
  addEventListener("online", begin);
  addEventListener("focus", () => stream || begin());
  addEventListener("pagehide", end);
  begin();
}
