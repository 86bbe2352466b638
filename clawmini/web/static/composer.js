// Writing a message: the draft, attachments and command completion.

import { all, call, clearMistake, make, on, one, showMistake, toast } from "./app.js";
import { upload } from "./cards.js";

const { chat } = one("#main").dataset;
const form = one("#composer"), box = form.elements.message, menu = one("#commands");
const hasKeyboard = matchMedia("(pointer: fine)").matches;
const uploading = new Set();

// The key changes with the draft, so a second try at the same message is known as that.
const newKey = () => crypto.getRandomValues(new Uint32Array(4)).join("-");
const draft = { text: "", files: [], key: newKey(), ...JSON.parse(localStorage.getItem(`draft:${chat}`)) };

function save() {
  Object.assign(draft, { text: box.value, key: newKey() });
  try {
    if (draft.text || draft.files.length) localStorage.setItem(`draft:${chat}`, JSON.stringify(draft));
    else localStorage.removeItem(`draft:${chat}`);
  } catch {
    // The browser's storage is full. The text is still in the box.
  }
  fit();
}

function fit() {
  box.style.height = "auto";
  box.style.height = `${box.scrollHeight}px`;
}

// Attachments

function showFiles() {
  const chips = draft.files.map((file) => {
    const remove = make("button", { type: "button", ariaLabel: `Remove ${file.name}` }, "×");
    remove.onclick = () => {
      draft.files = draft.files.filter((other) => other !== file);
      call(`/uploads/${file.id}`, { method: "DELETE" }).catch(() => {}); // The server drops old ones itself.
      save();
      showFiles();
      box.focus();
    };
    return make("li", { className: "chip" }, make("span", {}, file.name), remove);
  });
  const coming = [...uploading].map(({ name }) => make("li", { className: "chip muted" }, make("span", {}, `Uploading ${name}…`)));
  one("#attached").replaceChildren(...chips, ...coming);
}

function attach(files) {
  clearMistake(form);
  for (const file of files) {
    if (draft.files.length + uploading.size >= form.dataset.mostFiles) {
      return showMistake(form, new Error(`A message may have ${form.dataset.mostFiles} files. Send the rest in another.`));
    }
    const going = { name: file.name };
    uploading.add(going);
    going.arrived = upload(file, form.dataset.mostBytes)
      .then((id) => draft.files.push({ id, name: file.name }), (error) => void showMistake(form, error))
      .finally(() => {
        uploading.delete(going);
        save();
        showFiles();
      });
    showFiles();
  }
}

on("click", "#attach", () => one("#picker").click());
on("change", "#picker", (picker) => {
  attach([...picker.files]);
  picker.value = "";
});
on("dragover", "#main", (_, event) => event.dataTransfer.types.includes("Files") && event.preventDefault());
for (const [type, source] of [["drop", "dataTransfer"], ["paste", "clipboardData"]]) {
  on(type, type === "drop" ? "#main" : "#composer", (_, event) => {
    const { files, types } = event[source];
    if (!files.length || (type === "paste" && types.includes("text/rtf"))) return; // Copied text may come with a picture of itself.
    event.preventDefault();
    attach([...files]);
  });
}

// Completion

const offered = () => (menu.hidden ? [] : all("li:not([hidden])", menu));

function choose(option) {
  for (const other of menu.children) other.ariaSelected = other === option;
  if (!option) return box.removeAttribute("aria-activedescendant");
  box.setAttribute("aria-activedescendant", option.id);
  option.scrollIntoView({ block: "nearest" });
}

function offer(typed = box.value) {
  for (const option of menu.children) option.hidden = !typed || !option.dataset.command.startsWith(typed);
  menu.hidden = !one("li:not([hidden])", menu);
  choose(offered()[0]);
}

function complete(option) {
  box.value = `${option.dataset.command} `;
  box.focus();
  save();
  offer();
}

on("mousedown", "#commands, #composer > .primary", (_, event) => event.preventDefault()); // A phone keeps its keyboard up.
on("click", "#commands li", complete);
box.addEventListener("blur", () => offer(""));
box.addEventListener("input", () => {
  save();
  offer();
});
box.addEventListener("keydown", (event) => {
  if (event.isComposing || event.shiftKey) return;
  const options = offered(), chosen = options.find((option) => option.ariaSelected === "true");
  const step = { ArrowDown: 1, ArrowUp: -1 }[event.key];
  if (chosen && step) choose(options.at((options.indexOf(chosen) + step) % options.length));
  else if (chosen && event.key === "Escape") offer("");
  else if (chosen && (event.key === "Tab" || (event.key === "Enter" && box.value !== chosen.dataset.command))) complete(chosen);
  else if (event.key === "Enter" && (hasKeyboard || event.ctrlKey || event.metaKey)) form.requestSubmit();
  else return;
  event.preventDefault();
});

// Sending

async function send() {
  const arrivals = await Promise.all([...uploading].map((going) => going.arrived));
  const { text, files, key } = draft, sent = [...files];
  if (!arrivals.every(Boolean) || (!text.trim() && !sent.length)) return;
  const body = new URLSearchParams([["message", text], ["key", key], ...sent.map((file) => ["upload", file.id])]);
  const { message } = await call(`/chats/${chat}/messages`, { method: "POST", body });
  if (box.value.startsWith(text)) box.value = box.value.slice(text.length); // More may have been typed meanwhile.
  draft.files = draft.files.filter((file) => !sent.includes(file));
  save();
  showFiles();
  if (message) toast(message);
  form.dispatchEvent(new CustomEvent("sent", { bubbles: true }));
}

let sending = Promise.resolve();
form.addEventListener("submit", (event) => {
  event.preventDefault();
  clearMistake(form);
  offer("");
  sending = sending.then(send).catch((error) => {
    clearMistake(form);
    showMistake(form, error);
  });
});

box.value ||= draft.text;
if (box.value !== draft.text) save();
fit();
showFiles();
if (hasKeyboard) box.focus();
