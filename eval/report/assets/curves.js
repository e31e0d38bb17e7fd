// The frequency curve and the loss.

// Each call has a source of its own: Bokeh hides a line whose source is being hovered over.
function drawLine(plot, x, y, options) {
  plot.line({ x, y, line_width: 2, color: getColor("accent"), ...options });
}

function drawFrequencies({ rank, word, count, discard, kept }) {
  const plot = createFigure({
    x_axis_type: "log",
    y_axis_type: "log",
    x_axis_label: "Rank of the word",
    y_axis_label: "Count",
    y_range: [Math.min(...kept) / 2, count[0] * 2],
    extra_y_ranges: { probability: new Bokeh.Range1d({ start: -0.03, end: 1.03 }) },
    extra_y_scales: { probability: new Bokeh.LinearScale() },
  });
  plot.axis.formatter = new Bokeh.NumeralTickFormatter({ format: "0.[0]a" });
  const probabilityAxis = new Bokeh.LinearAxis({
    y_range_name: "probability",
    axis_label: "Discard probability",
    formatter: new Bokeh.NumeralTickFormatter({ format: "0%" }),
  });
  plot.add_layout(styleAxis(probabilityAxis), "right");
  drawLine(plot, rank, discard, { color: getColor("secondary"), y_range_name: "probability" });
  drawLine(plot, rank, kept, { line_dash: "dotted" });
  drawLine(plot, rank, count);
  const renderer = plot.scatter({ x: rank, y: count, color: getColor("accent"), size: 2 });
  const getLines = (index) => [
    word[index],
    `rank ${formatCount(rank[index])}, count ${formatCount(count[index])}`,
    `${(100 * discard[index]).toFixed(1)}% discarded`,
  ];
  addTooltip(plot, renderer, getLines, { mode: "vline" });
  showPlot(plot, "frequencies");
}

function drawLosses({ epoch, loss }) {
  const plot = createFigure({ x_axis_label: "Epoch", y_axis_label: "Mean loss" });
  plot.xaxis.ticker = new Bokeh.AdaptiveTicker({ min_interval: 1, num_minor_ticks: 0 });
  drawLine(plot, epoch, loss);
  const size = loss.length > 50 ? 2 : 7;
  const renderer = plot.scatter({ x: epoch, y: loss, color: getColor("accent"), size });
  addTooltip(plot, renderer, (index) => [`epoch ${epoch[index]}`, loss[index].toPrecision(5)], { mode: "vline" });
  showPlot(plot, "losses");
}
