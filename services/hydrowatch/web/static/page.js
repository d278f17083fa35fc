// Keeps the page current by fetching it again, and tells the server how wide to draw its figures.
const phone = matchMedia("(max-width: 640px)");
const stale = document.getElementById("stale");
const clock = document.getElementById("clock");
const main = document.querySelector("main");
const markup = (parent) => [...parent.children].map((part) => part.outerHTML);
let shown = markup(main);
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
  const before = shown;
  shown = markup(content);
  // What the viewer is typing, or has tabbed to, outlasts the update.
  const [active, input] = [document.activeElement, main.querySelector("input")];
  const parts = [...content.children];
  if (shown.length !== before.length) main.replaceChildren(...parts);
  else parts.forEach((part, i) => shown[i] === before[i] || main.children[i].replaceWith(part));
  if (input && !input.isConnected) main.querySelector("input")?.replaceWith(input);
  const same = active.isConnected ? active : [...main.querySelectorAll("a")].find((a) => a.href === active.href);
  if (same !== document.activeElement) same?.focus({ preventScroll: true });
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
