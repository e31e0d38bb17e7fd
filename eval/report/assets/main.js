if (data.curve) drawFrequencies(data.curve);
if (data.losses) drawLosses(data.losses);
if (data.embeddings) {
  const explorer = new Explorer(data.embeddings);
  if (data.embeddings.spreads) drawSpread(explorer);
  if (data.embeddings.senses) drawSenses(explorer);
  if (data.embeddings.widths) drawContainment(explorer);
  explorer.showExample();
}
