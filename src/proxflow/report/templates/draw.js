// Draws each chart that report/chart.py describes.
const INK = "#52606d";
const RULE = "#e6e9ee";
const FONT = getComputedStyle(document.body).fontFamily;
// A tool that follows a drag would take the swipe that is meant to scroll the page.
const TOUCH = matchMedia("(any-pointer: coarse)").matches;

function range(axis) {
  return axis.limits
    ? new Bokeh.Range1d({ start: axis.limits[0], end: axis.limits[1] })
    : new Bokeh.DataRange1d({ flipped: axis.flipped, range_padding: 0.06 });
}

function emptyPlot({ x, y }) {
  const plot = Bokeh.Plotting.figure({
    sizing_mode: "stretch_both",
    tools: TOUCH ? "" : "box_zoom,reset,save",
    toolbar_location: TOUCH ? null : "above",
    output_backend: "svg",
    outline_line_color: null,
    x_axis_label: x.label,
    y_axis_label: y.label,
    x_axis_type: x.log ? "log" : "linear",
    y_axis_type: y.log ? "log" : "linear",
    x_range: range(x),
    y_range: range(y),
  });
  plot.toolbar.setv({ logo: null, autohide: true });
  for (const axis of [...plot.xaxes, ...plot.yaxes]) {
    axis.setv({
      axis_line_color: null,
      major_tick_line_color: null,
      minor_tick_line_color: null,
      major_tick_out: 0,
      axis_label_text_color: INK,
      axis_label_text_font: FONT,
      axis_label_text_font_size: "12px",
      axis_label_text_font_style: "normal",
      major_label_text_color: INK,
      major_label_text_font: FONT,
    });
  }
  for (const axis of plot.xaxes) axis.ticker.desired_num_ticks = 5;
  for (const grid of [...plot.xgrids, ...plot.ygrids]) grid.grid_line_color = RULE;
  return plot;
}

// Bokeh's own 1.200e+5 is too wide for these axes.
function shortenTicks(axes, layers, names) {
  const values = layers.flatMap(({ columns }) => names.flatMap((name) => columns[name] ?? []));
  const known = values.filter((value) => value !== null);
  const [low, high] = [Math.min(...known), Math.max(...known)];
  const size = Math.max(-low, high);
  if (size < 1e4 || size > 1e14 || high - low < size / 20) return;
  for (const axis of axes) axis.formatter = new Bokeh.NumeralTickFormatter({ format: "0.[00]a" });
}

function fixTicks(axes, ticks) {
  const ticker = new Bokeh.FixedTicker({ ticks: ticks.map(([place]) => place) });
  for (const axis of axes) axis.setv({ ticker, major_label_overrides: new Map(ticks) });
}

// Bokeh lays a chart out too late for the printer, so paper gets a copy that scales.
function copyForPaper(view, element) {
  const copy = view.export("svg").canvas;
  copy.setAttribute("viewBox", `0 0 ${view.bbox.width} ${view.bbox.height}`);
  copy.removeAttribute("style");
  element.parentElement.querySelector(".paper").replaceChildren(copy);
}

function addLayer(plot, { glyph, columns, color, style, tips }) {
  const data = tips.length ? { tip: tips } : {};
  for (const [name, values] of Object.entries(columns)) {
    data[name] = values.map((value) => value ?? NaN);
  }
  const fields = Object.keys(columns).map((field) => ({ field }));
  return plot[glyph](...fields, { color, ...style, source: new Bokeh.ColumnDataSource({ data }) });
}

async function draw(element) {
  const chart = JSON.parse(element.querySelector("script").textContent);
  const plot = emptyPlot(chart);
  if (!chart.x.log) shortenTicks(plot.xaxes, chart.layers, ["x", "left", "right"]);
  if (!chart.y.log) shortenTicks(plot.yaxes, chart.layers, ["y"]);
  if (chart.x.ticks.length) fixTicks(plot.xaxes, chart.x.ticks);
  const renderers = chart.layers
    .map((layer) => addLayer(plot, layer))
    .filter((_, index) => chart.layers[index].tips.length);
  plot.add_tools(new Bokeh.HoverTool({ renderers, tooltips: "@tip", visible: false }));
  const view = await Bokeh.Plotting.show(plot, element);
  addEventListener("beforeprint", () => copyForPaper(view, element));
  element.classList.add("drawn");
}

document.querySelectorAll(".plot").forEach(draw);
