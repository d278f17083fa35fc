// Draws the charts that figures/chart.py builds, for the page and the reports alike.
function drawChart(element, { data, layout }) {
  const narrow = element.clientWidth < 500;
  if (narrow) {
    layout.margin.l = 44;
    // The legend wraps onto further rows, and a colour bar's title would take a third of the plot.
    layout.height += 10 * data.filter((trace) => trace.showlegend).length;
    for (const { colorbar } of data.filter((trace) => trace.colorbar)) {
      Object.assign(colorbar, { orientation: "h", yref: "container", y: 0, yanchor: "bottom", ypad: 2 });
      colorbar.title.side = "bottom";
      layout.height += 30;
    }
  }
  if (layout.xaxis.type === "date") {
    const years = (layout.xaxis.range[1] - layout.xaxis.range[0]) / 3.156e10; // a year's label is short
    layout.xaxis.nticks = Math.max(years > 4 ? 6 : 4, Math.floor(element.clientWidth / 120));
    // Plotly would take a number for a time on the viewer's own clock.
    const utc = (ms) => (typeof ms === "number" ? new Date(ms).toISOString().slice(0, -1) : ms);
    layout.xaxis.range = layout.xaxis.range.map(utc);
    for (const trace of data) trace.x = trace.x.map(utc);
    for (const shape of layout.shapes) if (!shape.xref) Object.assign(shape, { x0: utc(shape.x0), x1: utc(shape.x1) });
  }
  if (matchMedia("(pointer: coarse)").matches) layout.dragmode = false; // a finger scrolls the page
  element.style.height = `${layout.height}px`; // when the window is resized, Plotly takes the element's height
  const config = { responsive: true, displayModeBar: false, showTips: false, doubleClick: "reset" };
  return Plotly.react(element, data, layout, config);
}
