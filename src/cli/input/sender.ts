import type { AcklineError, Bus, PublishItem, PublishOptions } from '../../index.js';
import { Condition } from '../../util/timers.js';
import { counted, MB } from '../../util/units.js';
import { number } from '../terminal/text.js';
import type { JsonRecord } from './splitter.js';

const MOST_UNCONFIRMED = 2000;
const MOST_UNCONFIRMED_BYTES = 8 * MB;

/** Publishes records in order, with a bounded number unconfirmed, and keeps count of what became of them. */
export class Sender {
  sent = 0;
  duplicates = 0;
  /** The earliest record that was not confirmed, and how many came before it. */
  failure: { error: AcklineError; line: number; index: number } | undefined;

  readonly #bus: Bus;
  readonly #topic: string;
  readonly #options: PublishOptions;
  readonly #failed = new AbortController();
  readonly #change = new Condition();
  #started = 0;
  #unconfirmed = 0;
  #unconfirmedBytes = 0;
  #uncertain = 0;

  constructor(bus: Bus, topic: string, options: PublishOptions) {
    this.#bus = bus;
    this.#topic = topic;
    this.#options = options;
  }

  /** Aborts at the first failure. */
  get failed(): AbortSignal {
    return this.#failed.signal;
  }

  /** Resolves when there is room for another. A message that is refused outright has failed by then. */
  send({ line, text }: JsonRecord, { data, ...item }: PublishItem): Promise<void> {
    const [index, bytes] = [this.#started++, text.length];
    const settle = (): void => {
      this.#unconfirmed--;
      this.#unconfirmedBytes -= bytes;
      this.#change.check();
    };
    this.#unconfirmed++;
    this.#unconfirmedBytes += bytes;
    this.#bus.publish(this.#topic, data, { ...this.#options, ...item }).then(
      ({ duplicate }) => {
        if (duplicate) this.duplicates++;
        else this.sent++;
        settle();
      },
      (error: AcklineError) => {
        if (error.mayHaveBeenWritten) this.#uncertain++;
        if (index < (this.failure?.index ?? Infinity)) this.failure = { error, line, index };
        this.#failed.abort();
        settle();
      },
    );
    return this.#change.until(
      () => this.#unconfirmed < MOST_UNCONFIRMED && this.#unconfirmedBytes < MOST_UNCONFIRMED_BYTES,
    );
  }

  settled(): Promise<void> {
    return this.#change.until(() => this.#unconfirmed === 0);
  }

  /** What is in Redis after a failure, and how to go on from there. */
  account(skipped: number): string {
    const done = this.failure?.index ?? this.#started;
    const beyond = this.sent + this.duplicates - done;
    if (done + beyond + this.#uncertain === 0) return 'Nothing was sent.';
    return [
      `Sent ${counted(done, 'record')} before that${beyond > 0 ? ` and ${number(beyond)} after` : ''}`,
      ...(this.#uncertain > 0 ? [`${number(this.#uncertain)} more may have been written`] : []),
      `go on with --skip ${skipped + done}.`,
    ].join('; ');
  }
}
