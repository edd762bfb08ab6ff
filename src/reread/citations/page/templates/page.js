// Without this script the page lists every source, and the links jump to them.
document.documentElement.classList.add("interactive");

function centre(source) {
  const sheet = source.querySelector(".sheet"), mark = sheet?.querySelector("polygon");
  if (!mark) return;
  const frame = sheet.getBoundingClientRect(), box = mark.getBoundingClientRect();
  sheet.scrollBy(box.left - frame.left - 24, box.top - frame.top - frame.height / 2);
}

function select(source) {
  const turn = source.closest(".turn");
  for (const each of turn.querySelectorAll(".source")) each.classList.toggle("current", each === source);
  for (const link of turn.querySelectorAll("a[href]")) link.ariaCurrent = link.hash === `#${source.id}`;
  centre(source);
}

let opener = null;
document.addEventListener("click", ({ target }) => {
  if (target.matches("dialog, .close")) target.closest("dialog").close();
  if (target.matches(".zoom")) {
    target.ariaPressed = target.closest(".source").classList.toggle("zoomed");
    centre(target.closest(".source"));
  }
});
document.addEventListener("click", event => {
  const link = event.target.closest("a[href]") ?? event.target.closest(".grid td")?.querySelector(".open");
  if (!link || (!link.contains(event.target) && getSelection().toString())) return;
  event.preventDefault();
  const target = document.getElementById(link.hash.slice(1)), dialog = target.closest("dialog");
  if (dialog && !dialog.open) dialog.showModal();
  else opener = link;
  const source = target.querySelector(".source") ?? target;
  if (!source.matches("figure")) return;
  select(source);
  source.focus({ preventScroll: true });
  source.scrollIntoView({ block: "nearest" });
});
document.addEventListener("keydown", event => {
  if (event.key === "Escape" && event.target.closest(".source")) opener?.focus();
});
addEventListener("beforeprint", () => document.querySelectorAll("details").forEach(each => (each.open = true)));
document.querySelectorAll(".source:first-child").forEach(select);
