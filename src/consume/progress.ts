import { randomBytes } from 'node:crypto';
import { decodeStep, decodeWork, encodeWork, pageField, type StoredWork, type WorkParts } from '../storage/saved.js';
import { KB } from '../util/units.js';

/** Every save writes the latest steps again, so once they are longer than this they become a page. */
const PAGE_LENGTH = KB;

const NO_PAGES: readonly Page[] = [];

export interface Page {
  readonly field: string;
  readonly text: string;
}

/** What one save writes. */
export interface Snapshot {
  readonly text: string;
  readonly pages: readonly Page[];
}

/** A save that writes nothing, but is fenced, and waits until what is stored already is durable. */
export const NOTHING_NEW: Snapshot = { text: '', pages: NO_PAGES };

/** What one delivery has saved. It outlasts a run, since a batch that throws is run again in parts. */
export class Progress {
  /** How often the message's steps have been dropped or undone. */
  readonly drops: number;
  /** The steps that are confirmed, as they are stored, by name. */
  readonly steps = new Map<string, string>();
  /** The JSON of the checkpoint that is confirmed, or empty. */
  checkpoint = '';
  /** This and the next include what is not confirmed yet. */
  stepCount = 0;
  stepBytes = 0;

  #parts: WorkParts = { stem: '', pageCount: 0, checkpoint: '', latest: '' };
  #unsentPages = NO_PAGES;

  constructor(stored?: StoredWork, drops = 0) {
    this.drops = drops;
    if (!stored) return;
    const { steps, ...parts } = decodeWork(stored);
    this.#parts = parts;
    this.checkpoint = parts.checkpoint;
    this.stepCount = steps.length;
    for (const step of steps) {
      this.steps.set(decodeStep(step)[0], step);
      this.stepBytes += Buffer.byteLength(step);
    }
  }

  get isEmpty(): boolean {
    return this.steps.size === 0 && this.checkpoint === '';
  }

  readCheckpoint(): unknown {
    return this.checkpoint ? JSON.parse(this.checkpoint) : undefined;
  }

  readSteps(): Record<string, unknown> {
    return Object.fromEntries(Array.from(this.steps.values(), decodeStep));
  }

  withStep(stored: string, bytes: number): Snapshot {
    const parts = this.#parts;
    this.stepCount++;
    this.stepBytes += bytes;
    parts.latest += stored;
    if (parts.latest.length > PAGE_LENGTH) {
      parts.stem ||= `@${randomBytes(9).toString('base64url')}`;
      this.#unsentPages = [
        ...this.#unsentPages,
        { field: pageField(parts.stem, ++parts.pageCount), text: parts.latest },
      ];
      parts.latest = '';
    }
    return this.#snapshot();
  }

  withCheckpoint(json: string): Snapshot {
    this.#parts.checkpoint = json;
    return this.#snapshot();
  }

  /** A save has failed, and may never be stored. The next one counts on its pages, and so takes them along. */
  putBack({ pages }: Snapshot): void {
    this.#unsentPages = [...this.#unsentPages, ...pages];
  }

  #snapshot(): Snapshot {
    const pages = this.#unsentPages;
    this.#unsentPages = NO_PAGES;
    return { text: encodeWork(this.#parts), pages };
  }
}
