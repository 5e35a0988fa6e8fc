import type { Database } from '../pool.js';
import { type Bookmark, readBookmark, releaseDue } from '../sql/bookmark.js';

/** Keeps track of which topics have pending rows, and of where their lines begin. */
export class WaitingRows {
  readonly #db: Database;
  #bookmark: Bookmark;

  constructor(db: Database, bookmark: Bookmark) {
    this.#db = db;
    this.#bookmark = bookmark;
  }

  get bookmark(): Bookmark {
    return this.#bookmark;
  }

  get topics(): string[] {
    return Object.keys(this.#bookmark.turns);
  }

  /** Looks for new rows, and makes the delayed rows that are due pending, for the next poll to find. */
  async poll(): Promise<void> {
    const earlier = this.#bookmark;
    const current = await readBookmark(this.#db, earlier);
    // A search from the start that ended meanwhile may have found more.
    if (this.#bookmark === earlier) this.#bookmark = current;
    if (current.hasDue) await releaseDue(this.#db, current);
  }

  /** Finds rows that were put back in line without naming their transaction, as an older release's `requeue` does. */
  async searchFromStart(): Promise<void> {
    this.#bookmark = await readBookmark(this.#db);
  }
}
