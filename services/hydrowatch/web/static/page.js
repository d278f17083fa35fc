// Keeps the page current, fills its figures from their data endpoints, and turns a zoom into an address.
const stale = document.getElementById("stale");
const clock = document.getElementById("clock");
const main = document.querySelector("main");
const markup = (parent) => [...parent.children].map((part) => part.dataset.figure ?? part.outerHTML);
const answers = new WeakMap();
let shown = markup(main);
let timer;
let turn = 0;

// The address always names the period shown, so that a copy of it shows the same time. A view that
// was opened on the newest data remembers so in its history entry, and goes on following it.
function pinPeriod() {
  const { from, until, follows } = main.querySelector("[data-from]")?.dataset ?? {};
  if (!from || main.querySelector(".mistake")) return;
  const address = new URL(location);
  address.searchParams.delete("span");
  address.searchParams.set("from", from);
  address.searchParams.set("until", until);
  history.replaceState(follows ? { follows } : history.state, "", address);
}

function currentAddress() {
  const address = new URL(location);
  if (history.state?.follows) {
    for (const name of ["from", "until"]) address.searchParams.delete(name);
    address.searchParams.set("span", history.state.follows);
  }
  return address;
}

// Goes to this view with some choices changed. An empty value drops a choice.
function show(changes) {
  const address = new URL(location);
  for (const [name, value] of Object.entries({ page: "", calls_page: "", ...changes })) {
    if (value) address.searchParams.set(name, value);
    else address.searchParams.delete(name);
  }
  history.pushState(changes.from ? null : history.state, "", address);
  attempt(update);
}

function period(from, until) {
  const minute = (ms) => `${new Date(Math.max(ms, 0)).toISOString().slice(0, 16)}Z`;
  return { from: minute(from), until: minute(until) };
}

const plotTime = (text) => Date.parse(`${text.replace(" ", "T")}${text.length === 13 ? ":00" : ""}Z`);

function respond(plot) {
  const steers = !plot.closest(".sound") || main.querySelector("input[name=hz]"); // else its zoom is its own
  let click;
  plot.on("plotly_relayout", (change) => {
    const changes = {};
    for (const name of ["xaxis", "yaxis"]) {
      const [low, high] = [0, 1].map((end) => change[`${name}.range[${end}]`]);
      if (low === undefined || high === undefined) continue;
      const { type, title } = plot.layout[name];
      if (type === "date") Object.assign(changes, period(plotTime(low), plotTime(high) + 59999));
      if (title?.text !== "Hz" || !main.querySelector("input[name=hz]")) continue;
      const [lowHz, highHz] = [low, high].map((end) => (type === "log" ? 10 ** end : end));
      changes.hz = `${Math.max(Math.floor(lowHz), 1)}-${Math.max(Math.ceil(highHz), 2)}`;
    }
    if (Object.keys(changes).length && steers) show(changes);
  });
  plot.on("plotly_doubleclick", () => {
    clearTimeout(click);
    if (!steers) return;
    if (new URL(location).searchParams.get("hz") && main.querySelector("input[name=hz]")) return show({ hz: "" });
    if (plot.layout.xaxis.type !== "date") return;
    const { from, until } = main.querySelector("[data-from]").dataset;
    const length = Date.parse(until) - Date.parse(from);
    show(period(Date.parse(from) - length, Date.parse(until) + length));
  });
  plot.on("plotly_click", ({ points: [{ x, data }] }) => {
    const { around_ms, listen_ms } = data.meta ?? {};
    const channel = new URL(plot.parentElement.dataset.source, location).searchParams.get("channel");
    clearTimeout(click);
    click = setTimeout(() => { // unless it is half of a double click
      if (around_ms) show(period(plotTime(x) - around_ms, plotTime(x) + around_ms));
      if (!listen_ms) return;
      const heard = period(...listen_ms.map((offset) => plotTime(x) + offset));
      location.assign(`${document.body.dataset.listen}?${new URLSearchParams({ channel, ...heard })}`);
    }, 300);
  });
}

async function get(address) {
  return fetch(address, { signal: AbortSignal.timeout(60000) });
}

async function fill(figure) {
  const source = figure.dataset.source;
  if (figure.dataset.heard === source) return; // sound may come from a data centre, and does not change
  // An image may have a column for each pixel that the card's margins, the axis and the colour bar leave.
  const width = figure.clientWidth || main.clientWidth - 32; // a hidden figure has none
  const response = await get(`${source}&pixels=${Math.max(width - (width < 500 ? 110 : 200), 0)}`);
  const answer = await response.text();
  if (!response.ok) throw new Error(answer);
  if (source !== figure.dataset.source || answer === answers.get(figure)) return;
  answers.set(figure, answer);
  const { chart, caption, player } = JSON.parse(answer);
  const plot = figure.querySelector(".plot");
  figure.querySelector("figcaption span").textContent = caption;
  plot.hidden = !chart;
  figure.hidden = !chart && !caption;
  if (figure.matches(".sound")) fitPlayer(figure, player);
  if (!chart) return;
  const first = !plot.data;
  chart.layout.uirevision = source; // a zoom that the address does not hold outlasts new values
  await drawChart(plot, chart);
  if (first) respond(plot);
}

async function fillAll() {
  await Promise.all([...main.querySelectorAll("[data-figure]:not([data-review] *)")].map(fill));
  document.body.dataset.drawn = "";
}

function replace(part, fresh, changed) {
  if (!fresh.dataset.figure || changed) return changed && part.replaceWith(fresh);
  part.dataset.source = fresh.dataset.source;
  part.querySelector(".title").replaceWith(fresh.querySelector(".title"));
}

async function update() {
  const mine = ++turn;
  delete document.body.dataset.drawn;
  const fresh = new DOMParser().parseFromString(await (await get(currentAddress())).text(), "text/html");
  if (mine !== turn) return;
  const content = fresh.querySelector("main");
  if (content.querySelector("[data-figure]") && !window.drawChart) return location.reload();
  clock.textContent = fresh.getElementById("clock").textContent;
  const before = shown;
  shown = markup(content);
  // What the viewer is typing, or has tabbed to, outlasts the update.
  const active = document.activeElement;
  const typing = [...main.querySelectorAll("input")].filter((input) => input.value !== input.defaultValue);
  const parts = [...content.children];
  if (shown.length !== before.length) main.replaceChildren(...parts);
  else parts.forEach((part, i) => replace(main.children[i], part, shown[i] !== before[i]));
  for (const input of typing) if (!input.isConnected) main.querySelector(`input[name=${input.name}]`)?.replaceWith(input);
  const twin = (other) => (active.href ? other.href === active.href : active.name && other.name === active.name);
  const same = active.isConnected ? active : [...main.querySelectorAll("a, input")].find(twin);
  if (same !== document.activeElement) same?.focus({ preventScroll: true });
  pinPeriod();
  await fillAll();
}

async function attempt(work) {
  clearTimeout(timer);
  try {
    await work();
    stale.hidden = true;
  } catch {
    stale.querySelector("span").textContent = clock.textContent;
    stale.hidden = false;
  }
  document.body.classList.toggle("unchecked", !stale.hidden);
  clearTimeout(timer);
  timer = setTimeout(refresh, 1000 * document.body.dataset.refreshS);
}

function refresh() {
  if (document.hidden || main.querySelector("[data-review]")) return;
  if ([...main.querySelectorAll("audio")].every((audio) => audio.paused)) attempt(update);
  else timer = setTimeout(refresh, 1000); // an update might replace the player
}

main.addEventListener("click", ({ target }) => {
  const command = target.closest("button.copy")?.previousElementSibling;
  if (!command) return;
  getSelection().selectAllChildren(command); // without HTTPS there is no clipboard, and Ctrl-C does it
  navigator.clipboard?.writeText(command.textContent).then(() => (target.textContent = "Copied"), () => {});
});
addEventListener("popstate", () => main.querySelector("[data-review]") || attempt(update));
addEventListener("resize", () => {
  clearTimeout(timer);
  timer = setTimeout(refresh, 300);
});
document.addEventListener("visibilitychange", refresh);
pinPeriod();
attempt(fillAll);
