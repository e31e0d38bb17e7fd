// Decoding the page's embeddings, and brute-force queries on them.

function dot(a, b) {
  let sum = 0;
  for (let index = 0; index < a.length; index++) sum += a[index] * b[index];
  return sum;
}

function normalizeVector(vector) {
  const norm = Math.sqrt(dot(vector, vector)) || 1;
  return vector.map((value) => value / norm);
}

function decodeBase64(base64) {
  const text = atob(base64);
  return new Uint8Array(text.length).map((_, index) => text.charCodeAt(index)).buffer;
}

// The inverse of `_quantize_vectors` in payload.py.
function dequantizeVectors(quantized) {
  const { dim } = quantized;
  const bytes = decodeBase64(quantized.integers);
  const scales = new Float32Array(decodeBase64(quantized.scales));
  const IntegerArray = bytes.byteLength > scales.length * dim ? Int16Array : Int8Array;
  const values = new Float32Array(new IntegerArray(bytes));
  return [...scales].map((scale, n) => values.slice(n * dim, (n + 1) * dim).map((x) => x * scale));
}

// Returns {row, score} for the `k` highest scores among the first `rowCount` rows.
function selectTopK(k, rowCount, excludedRows, getScore) {
  const ranking = [];
  for (let row = 0; row < rowCount; row++) {
    const score = getScore(row);
    if ((ranking.length < k || score > ranking.at(-1).score) && !excludedRows.includes(row)) {
      ranking.push({ row, score });
      ranking.sort((a, b) => b.score - a.score).splice(k);
    }
  }
  return ranking;
}

// Makes `New York` equal to `new_york`.
const normalizeWord = (text) => text.trim().normalize("NFC").toLowerCase().replace(/\s+/g, "_");

class VectorIndex {
  constructor({ words, vectors }) {
    this.words = words;
    this.normalizedWords = words.map(normalizeWord);
    this.vectors = dequantizeVectors(vectors).map(normalizeVector);
  }

  // Returns the exact match, or else the most frequent word with the same normalized form.
  findRow(text) {
    const rows = [this.words.indexOf(text), this.normalizedWords.indexOf(normalizeWord(text))];
    return rows.find((row) => row >= 0);
  }

  findCompletions(text, count) {
    const prefix = normalizeWord(text);
    return [...this.words.keys()]
      .filter((row) => this.normalizedWords[row].startsWith(prefix))
      .slice(0, count);
  }

  findNeighbors(row, k, rowCount = this.words.length) {
    return selectTopK(k, rowCount, [row], (other) => dot(this.vectors[row], this.vectors[other]));
  }

  // 3CosAdd: b - a + c.
  solveAnalogy(rows, k) {
    const [a, b, c] = rows.map((row) => this.vectors[row]);
    const query = normalizeVector(b.map((value, index) => value - a[index] + c[index]));
    return selectTopK(k, this.words.length, rows, (row) => dot(query, this.vectors[row]));
  }
}
