// Keeps the page current by fetching it again, and tells the server how wide to draw its figures.
const phone = matchMedia("(max-width: 640px)");
const stale = document.getElementById("stale");
const clock = document.getElementById("clock");
const main = document.querySelector("main");
let shown = main.innerHTML;
let timer;

function noteWidth() {
  document.cookie = `hydrowatch-narrow=${Number(phone.matches)}; path=/; max-age=31536000; samesite=lax`;
}

async function update() {
  noteWidth();
  const response = await fetch(location.href, { signal: AbortSignal.timeout(30000) });
  const fresh = new DOMParser().parseFromString(await response.text(), "text/html");
  const content = fresh.querySelector("main");
  clock.textContent = fresh.getElementById("clock").textContent;
  if (content.innerHTML === shown) return;
  shown = content.innerHTML;
  // What the viewer is typing, or has tabbed to, outlasts the update.
  const { activeElement: active } = document;
  const [typed, caret] = [main.querySelector("input")?.value, active.selectionStart];
  const focused = [...main.querySelectorAll("a, input")].indexOf(active);
  main.replaceChildren(...content.childNodes);
  const input = main.querySelector("input");
  if (input && typed !== undefined) input.value = typed;
  main.querySelectorAll("a, input")[focused]?.focus({ preventScroll: true });
  if (input === document.activeElement) input.setSelectionRange(caret, caret);
}

async function refresh() {
  clearTimeout(timer);
  if (document.hidden) return;
  try {
    await update();
    stale.hidden = true;
  } catch {
    stale.querySelector("span").textContent = clock.textContent;
    stale.hidden = false;
  }
  wait();
}

function wait() {
  clearTimeout(timer);
  timer = setTimeout(refresh, 1000 * document.body.dataset.refreshS);
}

phone.addEventListener("change", refresh);
document.addEventListener("visibilitychange", refresh);
if (Number(document.body.dataset.narrow) === Number(phone.matches)) wait();
else refresh();
