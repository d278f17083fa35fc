// Fills a close-up's player, and moves a line across its spectrogram while it plays.
function fitPlayer(figure, player) {
  const audio = figure.querySelector("audio");
  figure.querySelector(".player").hidden = !player;
  figure.dataset.heard = player ? figure.dataset.source : "";
  if (!player) return audio.pause();
  const select = figure.querySelector("select");
  const load = () => (audio.src = `${figure.dataset.source.replace("/data/sound.json", "/sound.wav")}&speed=${select.value}`);
  select.value = player.speed;
  select.onchange = () => load() && audio.play();
  load();

  const [line, plot] = [figure.querySelector(".playhead"), figure.querySelector(".plot")];
  function follow() {
    const area = plot.querySelector(".nsewdrag").getBoundingClientRect();
    const outer = figure.getBoundingClientRect();
    const [from, until] = plot.layout.xaxis.range.map(plotTime);
    const share = (player.start_ms + 1000 * audio.currentTime * select.value - from) / (until - from);
    line.hidden = audio.paused || !(share >= 0 && share <= 1);
    line.style.inset = `${area.top - outer.top}px auto ${outer.bottom - area.bottom}px ${area.left - outer.left + share * area.width}px`;
    if (!audio.paused) requestAnimationFrame(follow);
  }
  audio.onplay = follow;
}
