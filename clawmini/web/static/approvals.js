// The inbox. An answered card stays where it is, with its outcome, until the page is loaded again.

import { on, one, recount } from "./app.js";
import { fetchCard, guard, refreshCards } from "./cards.js";

const OUTCOME_AFTER_MS = 400;
const inbox = one("#inbox");
let work = Promise.resolve();

async function add(ids) {
  for (const id of ids) {
    if (!inbox || one(`[data-request="${id}"]`)) continue;
    const card = await fetchCard(id).catch(() => null); // The next count brings it up again.
    if (!card) continue;
    inbox.append(guard(card));
    one("#nothing").hidden = true;
  }
}

if (inbox?.dataset.later) work = add(inbox.dataset.later.split(" "));
document.addEventListener("waiting", ({ detail }) => {
  const update = async () => {
    await add(Object.keys(detail));
    await refreshCards((id) => (id in detail ? "pending" : null));
  };
  work = work.then(update).catch(() => {});
});
on("answered", ".request", () => setTimeout(recount, OUTCOME_AFTER_MS));
