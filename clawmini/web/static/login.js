// Moves the link's secret from the address bar into the form. It is not sent until the button is pressed,
// since some link previews run scripts.

const form = document.querySelector("form");

function show(hasLink) {
  document.getElementById("with-link").hidden = !hasLink;
  document.getElementById("without-link").hidden = hasLink;
}

function takeLink() {
  if (location.hash.length < 2) return;
  form.elements.link.value = location.hash.slice(1);
  history.replaceState(null, "", location.pathname + location.search);
  show(true);
  form.querySelector("button").focus();
}

// A refusal is shown at the field, which then takes another link.
new MutationObserver(() => {
  if (!form.elements.link.ariaInvalid) return;
  form.elements.link.value = "";
  show(false);
  form.elements.link.focus();
}).observe(form.elements.link, { attributeFilter: ["aria-invalid"] });

addEventListener("hashchange", takeLink);
takeLink();
