// The sections for spreads, senses and boxes. Each updates when a word is selected.

function drawSpread(explorer) {
  const { counts, spreads, clusters } = explorer.embeddings;
  const getPosition = (row) => ({ x: Math.log10(counts[row]), y: spreads[row] });
  const { x, y } = getElement("spreads").dataset;
  const colors = clusters.map(() => getColor("faint"));
  const axisLabels = { x_axis_label: x, y_axis_label: y };
  const plot = explorer.addPlot("spreads", colors, getPosition, axisLabels);
  explorer.listeners.push(() => plot.fitToPoints([...plot.points, ...plot.highlights]));
  const findExtremeRows = (sign) =>
    selectTopK(12, clusters.length, [], (row) => sign * spreads[row]).map(({ row }) => row);
  getElement("widest").append(...explorer.createButtonList(findExtremeRows(1)));
  getElement("narrowest").append(...explorer.createButtonList(findExtremeRows(-1)));
}

function drawSenses(explorer) {
  const { words, weights, clusters } = explorer.embeddings;
  const vectors = dequantizeVectors(explorer.embeddings.senses).map(normalizeVector);
  const senses = weights.map((wordWeights, row) =>
    wordWeights
      .map((weight, index) => ({ weight, vector: vectors[row * wordWeights.length + index] }))
      .filter(({ weight }, index) => !index || weight >= 0.02),
  );

  function createSenseCell(row, { weight, vector }, index) {
    const getMaxCosine = (other) =>
      Math.max(...senses[other].map((sense) => dot(vector, sense.vector)));
    const neighbors = selectTopK(7, words.length, [row], getMaxCosine).map((other) => other.row);
    const share = `${Math.round(100 * weight)}%`;
    const style = `--share: ${share}; --fill: ${palette[index % palette.length]}`;
    const bar = createElement("div", { className: "share", style }, share);
    return createElement("div", {}, bar, ...explorer.createButtonList(neighbors));
  }

  function createWordRow(row) {
    const word = createElement("b", {}, explorer.createButton(row));
    const cells = senses[row].map((sense, index) => createSenseCell(row, sense, index));
    return createElement("div", { className: "senses" }, word, ...cells);
  }

  // High if the second sense is frequent and far from the first. The most frequent 5% of words
  // are excluded: they occur in every context, so their senses do not differ in meaning.
  function computeAmbiguity(row) {
    const [first, second] = senses[row];
    if (!second || row < clusters.length / 20) return 0;
    return Math.min(second.weight, 0.25) * (1 - dot(first.vector, second.vector));
  }

  const examples = selectTopK(8, clusters.length, [], computeAmbiguity);
  getElement("ambiguous").append(
    ...examples.filter(({ score }) => score > 0).map(({ row }) => createWordRow(row)),
  );
  explorer.listeners.push((rows) =>
    getElement("selected-senses").replaceChildren(...rows.slice(0, 1).map(createWordRow)),
  );
}

function drawContainment(explorer) {
  const { words, spreads: logVolumes } = explorer.embeddings;
  const centers = dequantizeVectors(explorer.embeddings.vectors);
  const widths = dequantizeVectors(explorer.embeddings.widths);

  // ln Vol(a ∩ b), as in BoxModel: each side is softplus(overlap - 2γ).
  function computeLogIntersection(a, b) {
    return widths[a].reduce((sum, width, axis) => {
      const distance = Math.abs(centers[a][axis] - centers[b][axis]);
      const overlap = Math.min(width, widths[b][axis], (width + widths[b][axis]) / 2 - distance);
      const x = overlap - 1.1544313;
      return sum + Math.log(x > 20 ? x : Math.log1p(Math.exp(x)));
    }, 0);
  }

  // Returns `row`, and the five larger and five smaller boxes that overlap it most, by volume.
  function findRelatedRows(row) {
    const getOverlap = (other) => computeLogIntersection(row, other) - logVolumes[other] / 2;
    const selectBySize = (isLarger) =>
      selectTopK(5, words.length, [row], (other) =>
        logVolumes[other] > logVolumes[row] === isLarger ? getOverlap(other) : -Infinity,
      );
    const others = [true, false].flatMap(selectBySize).filter(({ score }) => score > -Infinity);
    return [row, ...others.map((other) => other.row)].sort((a, b) => logVolumes[b] - logVolumes[a]);
  }

  function createProbabilityCell(a, b) {
    const logProbability = computeLogIntersection(a, b) - computeLogIntersection(a, a);
    const percent = Math.round(100 * Math.exp(logProbability));
    const style = `--share: ${a === b ? 0 : percent}%`;
    return createElement("td", { style }, a === b ? "" : percent);
  }

  explorer.listeners.push(([selected]) => {
    const rows = selected === undefined ? [] : findRelatedRows(selected);
    const createHeading = (row) => {
      const className = row === selected ? "selected" : "";
      return createElement("th", { className }, explorer.createButton(row));
    };
    const headings = [createElement("th", {}), ...rows.map(createHeading)];
    const body = rows.map((a) =>
      createElement("tr", {}, createHeading(a), ...rows.map((b) => createProbabilityCell(a, b))),
    );
    const head = createElement("tr", { className: "head" }, ...headings);
    getElement("probabilities").replaceChildren(head, ...body);
  });
}
