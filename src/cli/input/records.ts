import { type Piece, piecesOf } from './lines.js';
import { type JsonRecord, LONGEST_RECORD, Splitter } from './splitter.js';

/**
 * Reads just far enough to tell one array from JSON Lines, whose first line may be an array too. It adds what it has
 * read to `seen`.
 */
async function isOneArray(pieces: AsyncIterator<Piece>, seen: Piece[]): Promise<boolean> {
  const splitter = new Splitter(false);
  let [length, records, isLineRead] = [0, 0, false];
  for (let next = await pieces.next(); !next.done; next = await pieces.next()) {
    const { text } = next.value;
    if (text.trim() === '' && (seen.length === 0 || isLineRead)) continue;
    seen.push(next.value);
    if (isLineRead || (seen.length === 1 && !text.trimStart().startsWith('['))) return false;
    length += text.length;
    if (length > LONGEST_RECORD) return true;
    records += Array.from(splitter.write(next.value)).length;
    isLineRead = text.endsWith('\n');
    if (isLineRead && records === 0) return true;
  }
  return seen.length > 0;
}

/**
 * The records of JSON Lines, of values that follow one another in any layout, or, with `splitArray`, of one array. The
 * input is read as the records are asked for.
 */
export async function* recordsOf(input: AsyncIterable<Buffer>, splitArray: boolean): AsyncGenerator<JsonRecord> {
  const pieces = piecesOf(input);
  const seen: Piece[] = [];
  const splitter = new Splitter(splitArray && (await isOneArray(pieces, seen)));
  try {
    for (const piece of seen.splice(0)) yield* splitter.write(piece);
    for await (const piece of pieces) yield* splitter.write(piece);
    yield* splitter.end();
  } finally {
    // An input that stays open, such as a pipe, would otherwise keep the process alive after a bad first record.
    await pieces.return(undefined);
  }
}
