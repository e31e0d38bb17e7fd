// The search box, the map and the analogy box.

class Explorer {
  constructor(embeddings) {
    this.embeddings = embeddings;
    this.index = new VectorIndex(embeddings);
    this.listeners = []; // each is called with the rows of the selected word and its neighbours
    this.analogyInputs = [...getElement("analogy").querySelectorAll("input")];
    this.map = this.drawMap();
    getElement("search").oninput = () => this.updateSearch();
    getElement("analogy").oninput = () => this.updateAnalogy();
    getElement("zoom-in").onclick = () => this.map.zoomBy(1.6);
    getElement("zoom-out").onclick = () => this.map.zoomBy(1 / 1.6);
    getElement("zoom-all").onclick = () => this.map.fitToPoints(this.map.points);
  }

  // Adds a scatter plot that highlights the selected word.
  addPlot(id, colors, getPosition, options) {
    const { words } = this.index;
    const onSelect = (row) => this.selectWord(row);
    const plot = new WordPlot(id, { words, colors, getPosition, onSelect }, options);
    this.listeners.push((rows) => plot.highlightRows(rows));
    return plot;
  }

  drawMap() {
    const { x, y, clusters } = this.embeddings;
    // A word without coordinates is drawn beside its nearest neighbour that has them.
    const getPosition = (row) => {
      if (row < x.length) return { x: x[row], y: y[row] };
      const [nearest] = this.index.findNeighbors(row, 1, x.length);
      return { x: x[nearest.row] + Math.cos(row) / 3, y: y[nearest.row] + Math.sin(row) / 3 };
    };
    const colors = clusters.map((cluster) => palette[cluster]);
    const tools = ["pan", new Bokeh.WheelZoomTool({ modifiers: { ctrl: true } })];
    const options = { tools, x_axis_type: null, y_axis_type: null, min_border: 0 };
    return this.addPlot("map", colors, getPosition, options);
  }

  createButton(row) {
    const properties = { className: "word", onclick: () => this.selectWord(row) };
    return createElement("button", properties, this.index.words[row]);
  }

  createButtonList(rows) {
    return rows.flatMap((row) => [
      createElement("span", { className: "list-item" }, this.createButton(row)),
      " ",
    ]);
  }

  showRanking(id, ranking) {
    const items = ranking.map(({ row, score }) => {
      const scoreElement = createElement("span", { className: "score" }, score.toFixed(3));
      return createElement("li", {}, this.createButton(row), scoreElement);
    });
    getElement(id).replaceChildren(...items);
  }

  createUnknownWordMessage(text) {
    const word = createElement("bdi", {}, text.trim());
    const wordCount = formatCount(this.index.words.length);
    return ["“", word, `” is not among the ${wordCount} words of this page.`];
  }

  showNeighbors(row) {
    const { words, counts } = this.embeddings;
    const neighbors = this.index.findNeighbors(row, 10);
    const status = getElement("search-status");
    status.replaceChildren(
      createElement("b", {}, createElement("bdi", {}, words[row])),
      counts ? `, ${status.dataset.count} ${formatCount(counts[row])}` : "",
    );
    this.showRanking("neighbours", neighbors);
    this.listeners.forEach((listener) => listener([row, ...neighbors.map((other) => other.row)]));
  }

  selectWord(row) {
    getElement("search").value = this.index.words[row];
    this.updateSearch();
  }

  updateSearch() {
    const text = getElement("search").value;
    const row = this.index.findRow(text);
    if (row !== undefined) {
      this.showNeighbors(row);
      this.map.centerOnHighlights();
      return;
    }
    const buttons = this.createButtonList(this.index.findCompletions(text, 8));
    const message = [...this.createUnknownWordMessage(text), buttons.length ? " Try " : ""];
    getElement("search-status").replaceChildren(...(text.trim() ? [...message, ...buttons] : []));
    this.showRanking("neighbours", []);
    this.listeners.forEach((listener) => listener([]));
  }

  updateAnalogy() {
    const texts = this.analogyInputs.map((input) => input.value);
    const rows = texts.map((text) => this.index.findRow(text));
    const unknown = texts.find((text, index) => text.trim() && rows[index] === undefined);
    const message = unknown ? this.createUnknownWordMessage(unknown) : [];
    getElement("analogy-status").replaceChildren(...message);
    this.showRanking("answers", rows.includes(undefined) ? [] : this.index.solveAnalogy(rows, 5));
  }

  // The initial state: an example query, with the whole map in view.
  showExample() {
    const { words, x } = this.embeddings;
    const examples = [
      ["france", "paris", "japan"],
      ["한국", "서울", "일본"],
      ["frankreich", "paris", "japan"],
    ];
    const example = examples.find((triple) => triple.every((word) => words.includes(word))) ?? [];
    example.forEach((word, index) => (this.analogyInputs[index].value = word));
    this.updateAnalogy();
    const row = example.length ? words.indexOf(example[1]) : Math.floor(x.length / 10);
    getElement("search").value = words[row];
    this.showNeighbors(row);
  }
}
