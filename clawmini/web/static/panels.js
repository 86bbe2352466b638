// What the pages beside the chat and the approvals add to app.js. It acts on these attributes:
//   [data-poll="PATH"]   is replaced by what that address gives, which may have the attribute again
//   a[data-download]     is followed as soon as a form has shown it
//   form[data-live]      fetches that address with its fields as they change, into the element `data-into`
//   [data-step="N"]      moves its form's slider, and [data-play] keeps moving it
//   [data-when="A=B"]    is a fieldset that counts only while its form's field A has one of the values B

import { all, call, make, on, one, parse, toast } from "./app.js";

const POLL_MS = 500;
const PLAY_MS = 800;

async function poll(element) {
  const address = element.dataset.poll;
  delete element.dataset.poll;
  try {
    const fresh = parse(await call(address));
    // An unchanged part stays, with the text that is selected in it.
    const again = fresh.firstElementChild?.dataset.poll && fresh.firstElementChild.textContent === element.textContent;
    if (again) element.dataset.poll = address;
    else element.replaceWith(fresh);
  } catch (error) {
    element.replaceWith(make("p", { className: "note bad", role: "alert" }, error.message));
  }
}
const pollAll = () => all("[data-poll]").forEach(poll);
setInterval(pollAll, POLL_MS);
pollAll();

on("shown", "form", (form) => {
  const place = document.getElementById(form.dataset.into);
  one("a[data-download]", place)?.click();
  place.scrollIntoView({ block: "nearest" });
});

// One call at a time, and then one more if the slider has moved meanwhile.
let isFetching = false;
on("input", "form[data-live]", async (form) => {
  const wanted = () => String(new URLSearchParams(new FormData(form)));
  if (isFetching) return;
  isFetching = true;
  try {
    for (let shown; shown !== wanted(); ) {
      shown = wanted();
      document.getElementById(form.dataset.into).replaceChildren(parse(await call(`${form.dataset.live}?${shown}`)));
    }
  } catch (error) {
    toast(error.message);
  } finally {
    isFetching = false;
  }
});

function slide(form, by) {
  const slider = one("[type=range]", form);
  slider.stepUp(by);
  slider.dispatchEvent(new Event("input", { bubbles: true }));
  return slider.value !== slider.max;
}
on("click", "[data-step]", (button) => slide(button.form, Number(button.dataset.step)));

let player;
on("click", "[data-play]", (button) => {
  const slider = one("[type=range]", button.form);
  const stop = () => ((player = clearInterval(player)), (button.textContent = "Play"));
  if (player) return stop();
  if (slider.value === slider.max) slide(button.form, 1 - slider.max);
  button.textContent = "Pause";
  player = setInterval(() => slide(button.form, 1) || stop(), PLAY_MS);
});

function showWhatCounts() {
  for (const part of all("[data-when]")) {
    const [name, values] = part.dataset.when.split("=");
    part.hidden = part.disabled = !values.split(" ").includes(part.form.elements[name].value);
  }
}
on("change", "select", showWhatCounts);
showWhatCounts();
