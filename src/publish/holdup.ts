import { brand } from '../util/brand.js';
import type { AcklineError } from '../util/errors.js';

/** A write has to wait and be tried again. If its time runs out first, the caller gets `cause`. */
export class Holdup extends Error {
  static {
    brand(Holdup, 'Holdup');
  }
  override readonly cause: AcklineError;

  constructor(cause: AcklineError) {
    super(cause.message);
    this.cause = cause;
  }
}
