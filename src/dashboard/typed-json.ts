import { HTTPException } from 'hono/http-exception';
import { messageOf } from '../util/errors.js';
import { type Reader, refuse } from '../util/options.js';
import { shorten } from '../util/shorten.js';

/** Strings are matched too, so that digits inside them are passed over. */
const LITERALS = /"[^"\\]*(?:\\.[^"\\]*)*"|-?\d[\d.eE+-]*/g;

const wouldBeRounded = (literal: string): boolean => /^-?\d+$/.test(literal) && !Number.isSafeInteger(Number(literal));

function parse(text: string): unknown {
  try {
    return JSON.parse(text);
  } catch (error) {
    throw new HTTPException(400, {
      message: `The data is not JSON: ${messageOf(error)}. Names and text need double quotes.`,
    });
  }
}

/** Data that a person has typed. It travels as text, so that the browser has not rounded any number in it. */
export const typedJson: Reader<unknown> = (value, name) => {
  if (typeof value !== 'string') return refuse(name, 'JSON text', value);
  const data = parse(value);
  const tooLong = value.match(LITERALS)?.find(wouldBeRounded);
  if (!tooLong) return data;
  throw new HTTPException(400, {
    message: `The number ${shorten(tooLong, 40)} has too many digits, and would be rounded on its way.`,
  });
};
