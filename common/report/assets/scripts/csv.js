// Reading and writing CSV whose cells a spreadsheet never runs as formulas.

// Leading apostrophes match too, so that escaping is reversible for text that starts with one.
const FORMULA_PREFIX = /^['\s]*[=+\-@\t\r]/;
const DELIMITERS = [",", ";", "\t", "|"];

const escapeFormula = (text) => (FORMULA_PREFIX.test(text) ? `'${text}` : text);
const unescapeFormula = (text) =>
  text.startsWith("'") && FORMULA_PREFIX.test(text.slice(1)) ? text.slice(1) : text;

/** Return CSV text, with the byte order mark that Excel needs in order to read UTF-8. */
function formatCsv(header, rows) {
  const quote = (text) => `"${escapeFormula(text).replaceAll('"', '""')}"`;
  const lines = [header.join(","), ...rows.map((row) => row.map(quote).join(","))];
  return `\ufeff${lines.join("\r\n")}\r\n`;
}

function splitCsv(text, delimiter) {
  const cell = new RegExp(
    `(?: *"([^"]*(?:""[^"]*)*)" *|([^${delimiter}\\r\\n]*))([${delimiter}]|\\r\\n?|\\n|$)`,
    "gy",
  );
  const rows = [[]];
  for (const [, quoted, unquoted, terminator] of text.matchAll(cell)) {
    rows.at(-1).push(quoted?.replaceAll('""', '"') ?? unquoted);
    if (!terminator) break;
    if (terminator !== delimiter) rows.push([]);
  }
  return rows;
}

/** Return the rows below the header that has the `required` columns, as `{ rowNumber, cells }`. */
function parseCsv(text, required) {
  const normalizeNames = (row) => row.map((name) => name.trim().toLowerCase());
  const isHeader = (row) => required.every((name) => normalizeNames(row).includes(name));
  for (const delimiter of DELIMITERS) {
    const rows = splitCsv(text, delimiter);
    const headerIndex = rows.findIndex(isHeader);
    if (headerIndex < 0) continue;
    const header = normalizeNames(rows[headerIndex]);
    return rows.slice(headerIndex + 1).map((row, index) => {
      const rowNumber = headerIndex + index + 2;
      if (row.slice(header.length).join("").trim()) {
        throw new Error(`row ${rowNumber}: ${row.length} cells under a header of ${header.length}`);
      }
      const cells = header.map((name, column) => [name, unescapeFormula(row[column] ?? "")]);
      return { rowNumber, cells: Object.fromEntries(cells) };
    });
  }
  throw new Error(`expected a header with the columns ${required.join(", ")}`);
}
