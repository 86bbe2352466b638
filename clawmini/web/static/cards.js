// Answering a request's card, and keeping it current, in the chat and in the inbox.

import { all, call, clearMistake, make, on, one, parse, recount, showMistake, toast } from "./app.js";

const UNCLICKABLE_MS = 500;

export async function upload(file, mostBytes) {
  if (file.size > mostBytes) {
    throw new Error(`${file.name} is over the limit of ${mostBytes / 2 ** 20} MiB. Choose a smaller file.`);
  }
  return (await call(`/uploads?name=${encodeURIComponent(file.name)}`, { method: "POST", body: file })).id;
}

// A card that has just appeared must not catch a click that was meant for what stood there.
export function guard(within) {
  for (const answers of all(".answers", within)) {
    answers.inert = true;
    setTimeout(() => (answers.inert = false), UNCLICKABLE_MS);
  }
  return within;
}

export const fetchCard = async (id, query = "") => one(".request", parse(await call(`/approvals/${id}/card${query}`)));

function replace(card, fresh, { keepEdits }) {
  const hadFocus = card.contains(document.activeElement);
  const editor = keepEdits && one(".editor:not([hidden])", card);
  if (editor) {
    all("button", editor).forEach((button) => button.remove());
    if (!one(".note", editor)) editor.prepend(make("p", { className: "note warn" }, "It is closed, so your edits were not used."));
    one("footer", fresh).append(editor);
  }
  card.replaceWith(fresh);
  if (hadFocus) fresh.focus({ preventScroll: true });
}

// `statusOf` gives what is known of a request now. Each open card that differs is fetched again.
export async function refreshCards(statusOf, around = (change) => change()) {
  for (const card of all(".request[data-open]")) {
    const { request: id, status } = card.dataset;
    if (statusOf(id) === status || one("[aria-busy=true]", card)) continue;
    const fresh = await fetchCard(id, card.closest("[data-whole]") ? "?whole" : "");
    const isBeingAnswered = !card.isConnected || one("[aria-busy=true]", card);
    if (!isBeingAnswered && fresh.dataset.status !== status) around(() => replace(card, fresh, { keepEdits: true }));
  }
}

on("shown", ".request", (card, { detail }) => {
  const fresh = one(".request", parse(detail.html));
  replace(card, fresh, { keepEdits: Boolean(detail.message) });
  fresh.focus({ preventScroll: true });
  fresh.dispatchEvent(new CustomEvent("answered", { bubbles: true }));
  recount();
});

function showOnly(card, form, opener) {
  for (const other of all("footer > form", card)) other.hidden = other !== form;
  one(opener ?? "textarea, input", form)?.focus({ preventScroll: true });
  form.scrollIntoView({ block: "nearest" });
}

on("click", ".request [data-reject]", (button) => showOnly(button.closest(".request"), one(".rejection", button.closest("footer"))));
on("click", ".request [data-back]", (button) => {
  const opener = button.closest(".editor") ? "[data-edit]" : "[data-reject]";
  showOnly(button.closest(".request"), one(".answers", button.closest("footer")), opener);
});
on("click", ".request [data-edit]", async (button) => {
  const card = button.closest(".request");
  try {
    const editor = parse(await call(`/approvals/${card.dataset.request}/editor`));
    if (!one(".editor", card)) one("footer", card).append(editor);
    showOnly(card, one(".editor", card));
  } catch (error) {
    toast(error.message);
  }
});

let added = 0;
on("click", ".editor [data-add]", (button) => {
  const template = one("template", button.form), argument = template.content.firstElementChild.cloneNode(true);
  template.before(argument);
  Object.assign(one("textarea", argument), { name: `arg:new-${++added}` }).focus();
});
on("click", ".editor [data-remove]", (button) => {
  one("[data-add]", button.form).focus();
  button.closest(".argument").remove();
});
on("change", ".editor [type=file]", async (input) => {
  const { form, files: [file] } = input, stored = form.elements[input.name.replace("file:", "upload:")];
  clearMistake(form);
  stored.value = "";
  form.ariaBusy = "true"; // So that it is not approved with the old file meanwhile.
  try {
    if (file) stored.value = await upload(file, input.dataset.most);
  } catch (error) {
    input.value = "";
    showMistake(form, Object.assign(error, { field: input.name }));
  }
  form.ariaBusy = null;
});
