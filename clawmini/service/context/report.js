// Works the share and the costs out again as the reader types other figures.
const figure = (name) => {
  const field = document.getElementById(name);
  return field.validity.valid ? field.valueAsNumber : NaN;
};
const dollars = (amount) => {
  const digits = amount >= 1 ? 2 : 4;
  const written = amount.toLocaleString("en-US", { minimumFractionDigits: digits, maximumFractionDigits: digits });
  return Number.isFinite(amount) ? `$${written}` : "unknown";
};

document.addEventListener("input", (event) => {
  event.target.closest("label").querySelector(".assumed")?.remove();
  for (const [name, divisor] of [["cached", 10], ["write", 1]]) { // Until they are set, they follow the input's price.
    const field = document.getElementById(name);
    if (field.closest("label").querySelector(".assumed")) field.value = Number((figure("input") / divisor).toFixed(6));
  }
  const share = document.getElementById("share"), percent = (100 * share.dataset.tokens) / figure("window");
  share.textContent = Number.isFinite(percent) ? `${percent.toFixed(1)}%` : "unknown";
  document.getElementById("meter").style.width = `${Math.min(percent || 0, 100)}%`;
  if (event.target.id === "window") document.getElementById("of-window").textContent = "of the context window";
  for (const row of document.querySelectorAll("[data-paid]")) {
    const paid = Object.entries(JSON.parse(row.dataset.paid));
    const cost = paid.reduce((sum, [price, tokens]) => sum + (tokens * figure(price)) / 1e6, 0);
    row.cells[1].textContent = dollars(cost);
    row.cells[2].textContent = dollars(100 * cost);
  }
});
