// Search. The server looks through a bounded stretch for each call, so this goes on until it has a screenful.

import { call, one, parse } from "./app.js";

const SCREENFUL = 20;
const dialog = one("#search"), finds = one(".finds", dialog), status = one("[role=status]", dialog), further = one("[data-further]", dialog);
let current;

async function look(search) {
  const enough = finds.children.length + SCREENFUL;
  further.hidden = true;
  try {
    while (search.chats.length && finds.children.length < enough && dialog.open) {
      status.textContent = `Looking in ${search.chats[0]}…`;
      const { html, older } = await call(`/chats/${search.chats[0]}/search?${new URLSearchParams({ words: search.words, before: search.before })}`);
      if (search !== current) return;
      finds.append(parse(html));
      search.before = older ?? 0;
      if (!older) search.chats.shift();
    }
    const count = finds.children.length;
    status.textContent = search.chats.length ? `${count} found so far.` : count ? `${count} found.` : "Nothing has all of those words. Try fewer.";
  } catch (error) {
    status.textContent = error.message;
  }
  further.hidden = !search.chats.length;
}

one("form", dialog).addEventListener("submit", (event) => {
  event.preventDefault();
  const others = one("[name=everywhere]", dialog).checked ? one("#chats").dataset.ids.split(" ") : [];
  current = { words: event.target.elements.words.value, chats: [...new Set([one("#main").dataset.chat, ...others])], before: 0 };
  finds.replaceChildren();
  look(current);
});
one("[name=everywhere]", dialog).addEventListener("change", () => current && one("form", dialog).requestSubmit());
// In a search field, the browser spends the first Escape on emptying it.
dialog.addEventListener("keydown", (event) => event.key === "Escape" && !event.isComposing && dialog.close());
further.addEventListener("click", () => look(current));
