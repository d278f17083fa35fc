// Shows a sample's detections one by one, and sends each verdict. page.js draws the close-up.
const part = (id) => document.getElementById(id);
const closeup = main.querySelector(".sound");
const [closeupAddress, wavAddress] = [closeup.dataset.source, closeup.querySelector(".title a").href];
const LOOKS = { true: ["good", "accepted"], false: ["fault", "rejected"], "": ["quiet", "not judged"] };
let calls = [];
let place = 0;
let seen = null; // the call whose close-up is on the screen, and so the only one that can be judged
let unsaved = 0;
let sending = Promise.resolve();

async function post(path, fields) {
  const headers = { "X-Review-Key": sessionStorage.key_of_review ?? "" };
  const response = await fetch(`${location.pathname}/${path}`, { method: "POST", headers, body: new URLSearchParams(fields) });
  if (response.status === 403) throw new Error("This address has been used, or has expired. Start `hydrowatch calls review` again.");
  if (!response.ok) throw new Error(await response.text());
  return response;
}

function complain(words) {
  Object.assign(part("trouble"), { textContent: words, hidden: false });
}

function describe() {
  const call = calls[place];
  const count = (verdict) => calls.filter((one) => one.verdict === verdict).length;
  const state = unsaved ? "Saving…" : count("") ? `${count("")} to go.` : "All are judged and saved.";
  part("progress").textContent = `${place + 1} of ${calls.length}. ${count("true")} accepted, ${count("false")} rejected. ${state}`;
  closeup.querySelector("h2").textContent = `Is this a call of the type “${call.call_type}”?`;
  for (const button of main.querySelectorAll("[data-key=y], [data-key=n]")) button.disabled = call !== seen;
  part("which").textContent = call.id;
  const [tone, textContent] = LOOKS[call.verdict];
  Object.assign(part("verdict"), { className: `badge ${tone}`, textContent });
}

function play() {
  const audio = closeup.querySelector("audio");
  if (!closeup.dataset.heard) return;
  audio.currentTime = 0;
  audio.play().catch(() => {}); // a browser plays nothing before the first key
}

async function go(to) {
  place = Math.min(Math.max(to, 0), calls.length - 1);
  const call = calls[place];
  describe();
  if (call === seen) return;
  seen = null;
  const query = new URLSearchParams({ call: call.id });
  closeup.dataset.source = `${closeupAddress}?${query}`;
  closeup.querySelector(".title a").href = `${wavAddress}&${query}`;
  await fill(closeup).catch((error) => complain(`The close-up did not come: ${error.message}`));
  if (call !== calls[place] || closeup.dataset.heard !== closeup.dataset.source) return;
  seen = call;
  describe();
  play();
}

function judge(verdict) {
  const call = calls[place];
  if (verdict && call !== seen) return;
  const before = call.verdict;
  call.verdict = verdict;
  unsaved++;
  sending = sending
    .then(() => post("verdict", { id: call.id, verdict: verdict || "withdrawn" }))
    .catch((error) => {
      call.verdict = before;
      complain(`The verdict on ${call.id} was not stored. ${error.message}`);
    })
    .then(() => (unsaved--, describe()));
  const next = calls.findIndex((one, i) => i > place && !one.verdict);
  go(verdict && next >= 0 ? next : place);
}

const ACTIONS = {
  y: () => judge("true"),
  n: () => judge("false"),
  u: () => judge(""),
  p: play,
  arrowleft: () => go(place - 1),
  arrowright: () => go(place + 1),
};

async function begin() {
  if (location.hash) sessionStorage.key_of_review = location.hash.slice(1);
  history.replaceState(null, "", location.pathname);
  const opened = await (await post("open")).json();
  sessionStorage.key_of_review = opened.key;
  calls = opened.calls;
  main.querySelector("[data-review]").hidden = false;
  addEventListener("keydown", (event) => {
    const action = ACTIONS[event.key.toLowerCase()];
    if (!action || event.repeat || event.ctrlKey || event.metaKey || event.altKey) return;
    event.preventDefault();
    action();
  });
  for (const button of main.querySelectorAll("[data-key]")) button.onclick = ACTIONS[button.dataset.key];
  addEventListener("beforeunload", (event) => unsaved && event.preventDefault());
  await go(calls.findIndex((call) => !call.verdict));
}

begin().catch((error) => complain(error.message));
addEventListener("hashchange", () => location.reload()); // a new start on the same port
