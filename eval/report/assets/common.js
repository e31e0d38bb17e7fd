// Helpers for all scripts. Words reach the page only as text nodes and as canvas text.

Bokeh.logger.set_level("warn");

// Read once, because a chart's colours are fixed when it is created.
const isDarkTheme = matchMedia("(prefers-color-scheme: dark)").matches;
document.documentElement.classList.toggle("dark", isDarkTheme);

const data = JSON.parse(document.getElementById("data").textContent);
const style = getComputedStyle(document.documentElement);
const getColor = (name) => style.getPropertyValue(`--${name}`).trim();
const palette = getColor("palette").split(/\s+/);
const getElement = (id) => document.getElementById(id);
const formatCount = (number) => number.toLocaleString("en");
const createSource = (data) => new Bokeh.ColumnDataSource({ data });
const toColumns = (records, ...names) =>
  Object.fromEntries(names.map((name) => [name, records.map((record) => record[name])]));

function createElement(tag, properties, ...children) {
  const element = Object.assign(document.createElement(tag), properties);
  element.append(...children);
  return element;
}

function styleAxis(axis) {
  axis.setv({
    axis_line_color: getColor("rule"),
    major_tick_line_color: getColor("rule"),
    minor_tick_line_color: null,
    major_label_text_color: getColor("muted"),
    major_label_text_font: style.fontFamily,
    major_label_text_font_size: "12px",
    axis_label_text_color: getColor("muted"),
    axis_label_text_font: style.fontFamily,
    axis_label_text_font_style: "normal",
  });
  return axis;
}

function createFigure(options) {
  const plot = Bokeh.Plotting.figure({
    sizing_mode: "stretch_both",
    tools: [],
    toolbar_location: null,
    background_fill_color: null,
    border_fill_color: null,
    outline_line_color: null,
    ...options,
  });
  [...plot.xaxes, ...plot.yaxes].forEach(styleAxis);
  plot.grid.grid_line_color = getColor("grid");
  return plot;
}

// `getLines` takes the index of a point and returns its tooltip's lines of text.
function addTooltip(plot, renderer, getLines, options = {}) {
  const createLines = (index) => getLines(index).map((line) => createElement("div", {}, line));
  const tooltips = (_, { index }) =>
    createElement("div", { style: "color: #1c2330" }, ...createLines(index));
  plot.add_tools(new Bokeh.HoverTool({ renderers: [renderer], tooltips, limit: 1, ...options }));
}

const showPlot = (plot, id) => Bokeh.Plotting.show(plot, getElement(id));
