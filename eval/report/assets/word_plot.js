// A scatter plot of words, with as many labels as fit at the current zoom.

const LABEL_SIZE = 12;
const canvasContext = document.createElement("canvas").getContext("2d");
canvasContext.font = `bold ${LABEL_SIZE}px ${style.fontFamily}`;
const truncateWord = (word) => word.replace(/^(.{23}).{2,}$/su, "$1…");

class WordPlot {
  // `getPosition` returns {x, y} for any row. The first `colors.length` words are drawn.
  constructor(id, { words, colors, getPosition, onSelect }, options) {
    Object.assign(this, { words, getPosition, container: getElement(id), highlights: [] });
    this.points = colors.map((_, row) => ({ row, ...getPosition(row) }));
    const plot = createFigure({ x_range: [0, 1], y_range: [0, 1], ...options });
    this.plot = plot;
    const position = { x: { field: "x" }, y: { field: "y" } };
    const pointSource = createSource({ ...toColumns(this.points, "x", "y"), color: colors });
    const renderer = plot.scatter({
      ...position,
      source: pointSource,
      size: colors.length > 500 ? 5 : 8,
      color: { field: "color" },
      alpha: 0.5,
      line_color: null,
    });
    renderer.setv({ selection_glyph: null, nonselection_glyph: null });
    this.highlightSource = createSource(toColumns([], "x", "y", "size"));
    const highlightStyle = { size: { field: "size" }, color: getColor("secondary") };
    plot.scatter({ ...position, source: this.highlightSource, ...highlightStyle });
    this.labelSource = createSource(toColumns([], "x", "y", "text", "color", "weight", "dx", "dy"));
    plot.text({
      ...position,
      source: this.labelSource,
      text: { field: "text" },
      text_color: { field: "color" },
      text_font_style: { field: "weight" },
      x_offset: { field: "dx" },
      y_offset: { field: "dy" },
      text_font: { value: style.fontFamily },
      text_font_size: `${LABEL_SIZE}px`,
      text_align: "center",
      text_baseline: "middle",
    });
    addTooltip(plot, renderer, (row) => [truncateWord(words[row])]);
    plot.add_tools(new Bokeh.TapTool({ renderers: [renderer], mode: "replace" }));
    pointSource.selected.properties.indices.change.connect(() => {
      if (pointSource.selected.indices.length) onSelect(Math.min(...pointSource.selected.indices));
    });
    plot.x_range.change.connect(() => this.scheduleLabelUpdate());
    plot.properties.inner_width.change.connect(() => this.scheduleLabelUpdate());
    this.fitToPoints(this.points);
    showPlot(plot, id);
  }

  // The first of `rows` is the selected word, and gets a larger marker.
  highlightRows(rows) {
    this.highlights = rows.map((row, n) => ({ row, size: n ? 6 : 11, ...this.getPosition(row) }));
    this.highlightSource.data = toColumns(this.highlights, "x", "y", "size");
    this.scheduleLabelUpdate();
  }

  fitToPoints(points) {
    for (const [axis, values] of Object.entries(toColumns(points, "x", "y"))) {
      const [low, high] = [Math.min(...values), Math.max(...values)];
      const margin = 0.08 * (high - low) || 1;
      this.plot[`${axis}_range`].setv({ start: low - margin, end: high + margin });
    }
  }

  // Centres the selected word, and keeps most of its neighbours in view.
  centerOnHighlights() {
    const [{ x, y }] = this.highlights;
    const distances = this.highlights
      .map((point) => Math.hypot(point.x - x, point.y - y))
      .sort((a, b) => a - b);
    const halfHeight = Math.min(Math.max(1.5 * distances[distances.length >> 1], 0.6), 4);
    const aspectRatio = this.container.clientWidth / this.container.clientHeight;
    const halfWidth = halfHeight * Math.max(aspectRatio, 1);
    this.fitToPoints([
      { x: x - halfWidth, y: y - halfHeight },
      { x: x + halfWidth, y: y + halfHeight },
    ]);
  }

  zoomBy(factor) {
    for (const range of [this.plot.x_range, this.plot.y_range]) {
      const [center, radius] = [(range.start + range.end) / 2, (range.end - range.start) / 2];
      range.setv({ start: center - radius / factor, end: center + radius / factor });
    }
  }

  scheduleLabelUpdate() {
    clearTimeout(this.timer);
    this.timer = setTimeout(() => this.updateLabels(), 40);
  }

  // Greedy placement without overlaps: the highlighted words first, and then by frequency.
  updateLabels() {
    if (this.plot.properties.inner_width.is_unset) return; // called again after layout
    const { x_range: xRange, y_range: yRange, inner_width: width, inner_height: height } = this.plot;
    const labels = [];
    for (const point of [...this.highlights, ...this.points]) {
      const left = ((point.x - xRange.start) / (xRange.end - xRange.start)) * width;
      const top = ((yRange.end - point.y) / (yRange.end - yRange.start)) * height;
      if (left < 0 || left > width || top < LABEL_SIZE || top > height) continue;
      const text = truncateWord(this.words[point.row]);
      const halfWidth = canvasContext.measureText(text).width / 2;
      const center = Math.min(Math.max(left, halfWidth), width - halfWidth);
      const isHighlighted = "size" in point;
      const padding = isHighlighted ? 0 : LABEL_SIZE;
      const hasNoOverlap = (dy) =>
        labels.every(
          (other) =>
            Math.abs(other.center - center) > other.halfWidth + halfWidth + padding ||
            Math.abs(other.top - top - dy) > LABEL_SIZE + padding,
        );
      const dy = (isHighlighted ? [-LABEL_SIZE, LABEL_SIZE] : [-LABEL_SIZE]).find(hasNoOverlap);
      if (dy) {
        const color = getColor(isHighlighted ? "secondary" : "text");
        const weight = isHighlighted ? "bold" : "normal";
        const bounds = { center, halfWidth, top: top + dy };
        labels.push({ ...point, ...bounds, text, color, weight, dx: center - left, dy });
      }
    }
    this.labelSource.data = toColumns(labels, ...this.labelSource.columns());
  }
}
