/** Part of the input: one line, or a stretch of a long one. */
export interface Piece {
  text: string;
  line: number;
}

/** What is wrong with the input, and where. */
export class InputError extends Error {
  constructor(line: number, problem: string) {
    super(`Line ${line}: ${problem}`);
  }
}

const LINE_FEED = 0x0a;

/** Decodes UTF-8 a line at a time, so that an error can name the line of a bad byte. */
export async function* piecesOf(input: AsyncIterable<Buffer>): AsyncGenerator<Piece> {
  const decoder = new TextDecoder('utf-8', { fatal: true });
  let line = 1;
  const decode = (bytes?: Buffer): Piece => {
    try {
      return { text: decoder.decode(bytes, { stream: bytes !== undefined }), line };
    } catch {
      throw new InputError(line, 'the text is not UTF-8. Save the file as UTF-8');
    }
  };

  for await (const chunk of input) {
    for (let start = 0; start < chunk.length; ) {
      const end = chunk.indexOf(LINE_FEED, start) + 1 || chunk.length;
      yield decode(chunk.subarray(start, end));
      if (chunk[end - 1] === LINE_FEED) line++;
      start = end;
    }
  }
  yield decode();
}
