// What every page shares. It acts on these attributes:
//   form[data-form]      is sent from here, and a refusal is shown in it (see forms.py)
//   [data-confirm]       on such a form or its button: asked first
//   [data-into="ID"]     on such a form: the element that `forms.shown` fills
//   [data-opens="ID"]    opens that dialog, and [data-closes] closes the one that it is in

const UNREACHABLE = "clawmini does not answer. Check that it is running, and try again.";
const COUNT_EVERY_MS = { visible: 3000, hidden: 20000 };

export const one = (selector, within = document) => within.querySelector(selector);
export const all = (selector, within = document) => [...within.querySelectorAll(selector)];

export function on(type, selector, act) {
  document.addEventListener(type, (event) => {
    const target = event.target.closest?.(selector);
    if (target) act(target, event);
  });
}

export function make(tag, properties = {}, ...children) {
  const element = Object.assign(document.createElement(tag), properties);
  element.append(...children);
  return element;
}

function localTimes(within) {
  for (const element of all("time[datetime]", within)) {
    const moment = new Date(element.dateTime), now = new Date();
    const day = moment.toDateString() === now.toDateString() ? {} : { month: "short", day: "numeric" };
    const year = moment.getFullYear() === now.getFullYear() ? {} : { year: "numeric" };
    element.textContent = moment.toLocaleString([], { ...year, ...day, hour: "numeric", minute: "2-digit" });
    element.title = moment.toLocaleString();
  }
}

// Only for HTML that the server's templates made.
export function parse(html) {
  const { content } = make("template", { innerHTML: html });
  localTimes(content);
  return content;
}

let toastTimer;
export function toast(message) {
  one("#toast").textContent = message;
  clearTimeout(toastTimer);
  toastTimer = setTimeout(() => (one("#toast").textContent = ""), 4000 + 50 * message.length);
}

// Gives the answer's JSON or text. A refusal is thrown, with its `field` and `code` if it has them.
export async function call(address, options = {}) {
  const response = await fetch(address, options).catch(() => Promise.reject(new Error(UNREACHABLE)));
  const isJson = response.headers.get("Content-Type")?.includes("json");
  if (response.status === 401 || (response.redirected && new URL(response.url).pathname === "/login")) {
    throw Object.assign(new Error("You are logged out. Run `clawmini web` for a new link."), { code: "logged_out" });
  }
  const body = await (isJson ? response.json() : response.text());
  if (!response.ok) throw Object.assign(new Error(body.error ?? UNREACHABLE), isJson ? body : {});
  return body;
}

// Forms

export function clearMistake(form) {
  one("[data-mistake]", form)?.remove();
  for (const field of all("[aria-invalid]", form)) {
    field.removeAttribute("aria-invalid");
    field.removeAttribute("aria-describedby");
  }
}

let mistakes = 0;
export function showMistake(form, error) {
  const field = error.field && all("[name]:not([type=hidden])", form).find((it) => it.name === error.field);
  if (!field && form.matches(".inline")) return toast(error.message);
  const note = make("p", { className: "mistake", id: `mistake-${++mistakes}` }, error.message);
  note.setAttribute("role", "alert");
  note.dataset.mistake = "";
  if (!field) return form.append(note);
  (field.closest("label") ?? field).after(note);
  field.setAttribute("aria-invalid", "true");
  field.setAttribute("aria-describedby", note.id);
  field.closest("details")?.setAttribute("open", "");
  field.focus();
}

on("submit", "form[data-form]", async (form, event) => {
  event.preventDefault();
  const button = event.submitter;
  const question = button?.dataset.confirm ?? form.dataset.confirm;
  if (form.ariaBusy || (question && !confirm(question))) return;
  const body = new URLSearchParams(new FormData(form, button));
  clearMistake(form);
  toast(""); // An earlier "Saved" must not stand beside a refusal.
  form.ariaBusy = "true";
  try {
    const result = await call(button?.getAttribute("formaction") ?? form.getAttribute("action"), { method: "POST", body });
    if ("html" in result) {
      document.getElementById(form.dataset.into)?.replaceChildren(parse(result.html));
      if (result.message) toast(result.message);
      form.dispatchEvent(new CustomEvent("shown", { bubbles: true, detail: result }));
    } else {
      sessionStorage.setItem("toast", result.message);
      const to = new URL(result.to ?? location, location);
      if (to.pathname + to.search !== location.pathname + location.search) return location.assign(to);
      history.replaceState(null, "", to);
      location.reload();
    }
  } catch (error) {
    showMistake(form, error);
  } finally {
    form.ariaBusy = null;
  }
});

on("click", "[data-opens]", (button) => {
  const dialog = document.getElementById(button.dataset.opens);
  dialog.showModal();
  one("input:not([type=hidden]), select, textarea", dialog)?.focus();
});
on("click", "[data-closes]", (button) => button.closest("dialog").close());

on("click", "[data-theme-switch]", () => {
  const { dataset } = document.documentElement;
  const system = matchMedia("(prefers-color-scheme: dark)").matches ? "dark" : "light";
  dataset.theme = (dataset.theme ?? system) === "dark" ? "light" : "dark";
  // Choosing what the system has means following the system again.
  document.cookie = `theme=${dataset.theme}; path=/; samesite=lax; max-age=${dataset.theme === system ? 0 : 31536000}`;
});

// The count of open requests. It is asked for, because a browser has only six connections for all of its tabs.

let countTimer;
export async function recount() {
  clearTimeout(countTimer);
  const chatOfRequest = await call("/waiting").catch(() => null);
  if (chatOfRequest) {
    const ids = Object.keys(chatOfRequest);
    Object.assign(one("#waiting"), { textContent: ids.length, hidden: !ids.length });
    document.title = (ids.length ? `(${ids.length}) ` : "") + document.title.replace(/^\(\d+\) /, "");
    document.dispatchEvent(new CustomEvent("waiting", { detail: chatOfRequest }));
  }
  clearTimeout(countTimer);
  countTimer = setTimeout(recount, COUNT_EVERY_MS[document.visibilityState]);
}

if (one("#waiting")) {
  countTimer = setTimeout(recount, COUNT_EVERY_MS.visible);
  document.addEventListener("visibilitychange", () => document.hidden || recount());
}
localTimes(document);
if (sessionStorage.getItem("toast")) toast(sessionStorage.getItem("toast"));
sessionStorage.removeItem("toast");
