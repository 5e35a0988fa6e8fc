import { Tokenizer, TokenizerError, TokenType } from '@streamparser/json';
import { formatSize, MB } from '../../util/units.js';
import { InputError, type Piece } from './lines.js';

/** The text of one JSON value, not yet checked, and the line that it starts on. */
export type JsonRecord = Piece;

/** Room for the largest message, also when it is pretty-printed or in base64. */
export const LONGEST_RECORD = 16 * MB;

/** What may come next: any value, or a place in an array whose items are the records. */
type Expecting = 'value' | 'array' | 'first item' | 'item' | 'comma' | 'nothing';

function afterToken(expecting: Expecting, token: TokenType, line: number): Expecting | 'record' {
  const isEnd = token === TokenType.RIGHT_BRACKET;
  if (expecting === 'array') return 'first item';
  if (expecting === 'nothing') {
    throw new InputError(line, 'more follows the array. If each array is one message, pass --no-split');
  }
  if (isEnd && (expecting === 'first item' || expecting === 'comma')) return 'nothing';
  if (isEnd && expecting === 'item') throw new InputError(line, 'the array ends with a comma');
  if (expecting !== 'comma') return 'record';
  if (token === TokenType.COMMA) return 'item';
  throw new InputError(line, 'a comma is missing between two items of the array');
}

/**
 * The tokenizer gives offsets in bytes, so it gets a copy in which every character is one byte. Other kinds of blank,
 * such as the byte-order mark that joining two files leaves between records, become spaces.
 */
const toAscii = (text: string): string => text.replace(/[^\S \t\r\n]/g, ' ').replace(/[\u0080-\uffff]/g, '?');

/**
 * Cuts JSON text into records. The tokenizer only finds where each starts and ends. Its values are not used, since it
 * rounds long numbers and drops U+FEFF from strings.
 */
export class Splitter {
  #expecting: Expecting;
  /** After text that it cannot read, there is none until the next line. */
  #tokenizer: Tokenizer | undefined;
  /** The input that has not been handed out yet, and the tokenizer's offset of its first character. */
  #text = '';
  #offset = 0;
  #line = 1;
  /** The line on which the unfinished record starts, if there is one. */
  #recordLine: number | undefined;
  #depth = 0;
  readonly #finished: JsonRecord[] = [];

  /** With `isArray`, the input is one array whose items are the records. */
  constructor(isArray: boolean) {
    this.#expecting = isArray ? 'array' : 'value';
    this.#startTokenizer();
  }

  /** Gives the records that this piece completes, also those that come before a fault in it. */
  *write({ text, line }: Piece): Generator<JsonRecord> {
    this.#text += text;
    if (text) this.#line = line;
    try {
      this.#tokenize(text);
      if (text.endsWith('\n')) this.#endLine();
      this.#requireFit(this.#text);
    } finally {
      yield* this.#finished.splice(0);
    }
  }

  /** Gives the last record, if the input has ended inside one. */
  *end(): Generator<JsonRecord> {
    if (this.#expecting !== 'value' && this.#expecting !== 'nothing') {
      throw new InputError(this.#line, 'the input ends before its array does');
    }
    // The tokenizer holds back a number or a string until it sees what follows.
    yield* this.write({ text: '\n', line: this.#line });
    if (this.#recordLine) yield { text: this.#text.trim(), line: this.#recordLine };
  }

  #startTokenizer(): void {
    this.#tokenizer = new Tokenizer();
    this.#tokenizer.onToken = ({ token, offset }) => this.#onToken(token, offset);
    this.#offset = 0;
    this.#depth = 0;
  }

  #tokenize(text: string): void {
    try {
      this.#tokenizer?.write(toAscii(text));
    } catch (error) {
      if (!(error instanceof TokenizerError)) throw error;
      this.#tokenizer = undefined;
      this.#recordLine ??= this.#line;
      // In JSON Lines the bad record ends with its line. Anywhere else, its end cannot be found.
      if (this.#expecting === 'value' && this.#recordLine === this.#line) return;
      // Whoever parses this record reports what is wrong with it. Only one who skips it gets the error below.
      this.#endRecord(this.#text.length);
      throw new InputError(this.#line, 'the text is not JSON, so --skip cannot count the records after it');
    }
  }

  #onToken(token: TokenType, offset: number): void {
    if (this.#depth === 0) {
      const at = offset - this.#offset;
      // To the tokenizer, 007 or 2026-03-01 is several numbers. It must stay one record, which is then refused.
      if (this.#recordLine && /^\w[\w-]/.test(this.#text.slice(at - 1, at + 1))) return;
      if (this.#recordLine) this.#endRecord(at);
      const next = afterToken(this.#expecting, token, this.#line);
      if (next !== 'record') {
        this.#expecting = next;
        this.#take(offset + 1 - this.#offset);
        return;
      }
      this.#recordLine = this.#line;
    }
    if (token === TokenType.LEFT_BRACE || token === TokenType.LEFT_BRACKET) this.#depth++;
    const isClosing = token === TokenType.RIGHT_BRACE || token === TokenType.RIGHT_BRACKET;
    if (isClosing && this.#depth > 0 && --this.#depth === 0) this.#endRecord(offset + 1 - this.#offset);
  }

  /** No token spans two lines, so a record that has no open bracket ends here. */
  #endLine(): void {
    if (this.#tokenizer && this.#depth > 0) return;
    if (this.#recordLine) this.#endRecord(this.#text.length);
    else this.#take(this.#text.length);
    if (!this.#tokenizer) this.#startTokenizer();
  }

  #endRecord(length: number): void {
    const text = this.#take(length).trim();
    this.#requireFit(text);
    this.#finished.push({ text, line: this.#recordLine ?? this.#line });
    this.#recordLine = undefined;
    if (this.#expecting !== 'value') this.#expecting = 'comma';
  }

  #take(length: number): string {
    const taken = this.#text.slice(0, length);
    this.#text = this.#text.slice(length);
    this.#offset += length;
    return taken;
  }

  #requireFit(text: string): void {
    if (text.length <= LONGEST_RECORD) return;
    const problem = `the record runs past ${formatSize(LONGEST_RECORD)}. It is too large, or a bracket is not closed`;
    throw new InputError(this.#recordLine ?? this.#line, problem);
  }
}
