import { type BackoffOptions, backoffReaders, longestSequence, toBackoff } from '../core/backoff.js';
import type { Classify, FailurePolicy } from '../core/outcome.js';
import { OptionError } from '../util/errors.js';
import { callback, instant, integer, oneOf, type Reader, refuse, required, shape } from '../util/options.js';
import { type Duration, duration, formatDuration, HOUR, LONGEST_TIMER, MINUTE, SECOND } from '../util/units.js';
import type { FilterMessage, Message, OnDead } from './message.js';

/** The most that one tenant may have of a group. */
export interface TenantLimits {
  /** How many of its messages workers may hold at once. Default: no limit. */
  concurrency?: number;
  /** At most `max` of its messages start in any `per`. Default: no limit. */
  rateLimit?: { max: number; per: Duration };
}

/**
 * The options of `subscribe`. `ordered`, `idempotency`, `rateLimit`, `perTenant` and `breaker` belong to the group: where
 * its workers differ, the strictest value applies to all.
 */
export interface SubscribeOptions<Data = unknown> {
  /** How many handler calls this worker runs at once. Default 10. */
  concurrency?: number;
  /** The backoff, and what follows the last attempt: `exhausted` is `'dead'` (the default) or `'discard'`. */
  retry?: BackoffOptions & { exhausted?: 'dead' | 'discard' };
  /** How long a run may take. Then its signal aborts, its slot is freed, and it is retried. Default `'5m'`. */
  timeout?: Duration;
  /** How long a silent worker keeps its messages. A killed one is noticed much sooner. Default `'30s'`. */
  lease?: Duration;
  /** Where a new group starts, by the server's clock. It does nothing to a group that exists. Default `'start'`. */
  from?: 'start' | 'now' | Date;
  /**
   * Whether messages with one key run in order, one at a time. With `'strict'`, a dead letter also holds its key until
   * it is redriven or purged. Default true.
   */
  ordered?: boolean | 'strict';
  /**
   * Handles one message for each key, for `window` after its success. `key` defaults to the message's id, and may
   * return `undefined` for none; `window` defaults to outlast every retry, and to an hour at least. Default: off.
   */
  idempotency?: { key?: (message: Message<Data>) => string | number | undefined; window?: Duration };
  /** At most `max` messages start in any `per`, across the group's workers. Default: no limit. */
  rateLimit?: { max: number; per: Duration };
  /** Limits for each tenant, across the group's workers. `admin.setTenant` gives one tenant others. Default: none. */
  perTenant?: TenantLimits;
  /**
   * Holds the group back after `failures` [10] `Unavailable` failures in a row, and probes at most `probe` [`'5s'`]
   * apart until one succeeds. A message's probes use no attempt for up to `maxOutage` [`'1h'`]. Default true.
   */
  breaker?: boolean | { failures?: number; probe?: Duration; maxOutage?: Duration };
  /**
   * What becomes of a message that fails the topic's schema. `'retry'`, the default, treats that like any error, since
   * a newer worker may accept the message. `'discard'` discards it at once.
   */
  invalid?: 'retry' | 'discard';
  /** Returns false to pass over a message, for the whole group and for good, before the schema sees it. Default: none. */
  filter?: (message: FilterMessage) => boolean;
  /** Maps your own errors to outcomes. Default: none. */
  classify?: Classify;
  /** Runs at least once for each message that becomes a dead letter from now on, with up to 10 attempts. Default: none. */
  onDead?: OnDead<Data>;
}

/** The options of `subscribeBatch`. `concurrency` counts batches. */
export interface SubscribeBatchOptions<Data = unknown> extends SubscribeOptions<Data> {
  /** The most messages in a batch. Default 100. */
  size?: number;
  /** How long a batch that is not full waits for more. Default `'50ms'`. */
  wait?: Duration;
}

type IdempotencyKey = (message: Message) => string | number | undefined;

export type FilterFunction = NonNullable<SubscribeOptions['filter']>;

export interface Rate {
  max: number;
  per: number;
}

interface BreakerSettings {
  /** How many failures in a row open it. */
  threshold: number;
  /** The longest time between probes. */
  longestGap: number;
  maxOutage: number;
}

export interface Settings {
  concurrency: number;
  policy: FailurePolicy;
  invalid: 'retry' | 'discard';
  timeout: number;
  lease: number;
  from: 'start' | 'now' | number;
  ordered: boolean | 'strict';
  idempotency: { key: IdempotencyKey | undefined; window: number } | undefined;
  rateLimit: Rate | undefined;
  perTenant: { concurrency?: number; rateLimit?: Rate } | undefined;
  breaker: BreakerSettings | undefined;
  filter: FilterFunction | undefined;
  onDead: OnDead | undefined;
  size: number;
  wait: number;
}

/** A worker lists all that it holds in one call when it reconnects. */
const MOST_HELD = 100_000;

const from: Reader<Settings['from']> = (value, name) => {
  if (value === 'start' || value === 'now') return value;
  return value instanceof Date ? instant(value, name) : refuse(name, "'start', 'now' or a Date", value);
};

const breaker: Reader<BreakerSettings | false> = (value, name) => {
  if (value === false) return false;
  const read = shape({ failures: integer(2, 10_000), probe: duration(1, HOUR), maxOutage: duration(0, LONGEST_TIMER) });
  const { failures = 10, probe = 5 * SECOND, maxOutage = HOUR } = read(value === true ? {} : value, name);
  return { threshold: failures, longestGap: probe, maxOutage };
};

const rateLimit: Reader<Rate> = (value, name) => {
  const { max, per } = shape({ max: integer(1, 1e9), per: duration(1, LONGEST_TIMER) })(value, name);
  return { max: required(max, `${name}.max`), per: required(per, `${name}.per`) };
};

export const tenantLimitReaders = { concurrency: integer(1, 1e6), rateLimit };

const ordered: Reader<Settings['ordered']> = (value, name) =>
  typeof value === 'boolean' || value === 'strict' ? value : refuse(name, "true, false or 'strict'", value);

const readers = {
  concurrency: integer(1, 10_000),
  retry: shape({ ...backoffReaders, exhausted: oneOf('dead', 'discard') }),
  timeout: duration(1, LONGEST_TIMER),
  lease: duration(200, HOUR),
  from,
  ordered,
  idempotency: shape({ key: callback<IdempotencyKey>(), window: duration(1) }),
  rateLimit,
  perTenant: shape(tenantLimitReaders),
  breaker,
  invalid: oneOf('retry', 'discard'),
  filter: callback<FilterFunction>(),
  classify: callback<Classify>(),
  onDead: callback<OnDead>(),
};

const readBatchOptions = shape({ ...readers, size: integer(1, 10_000), wait: duration(0, HOUR) });
type Options = ReturnType<typeof readBatchOptions>;

function idempotencyWindow(window: number | undefined, policy: FailurePolicy, timeout: number): number {
  const retries = longestSequence(policy);
  if (window === undefined) return Math.max(HOUR, retries + policy.attempts * timeout);
  if (window >= retries) return window;
  throw new OptionError(
    `idempotency.window (${formatDuration(window)}) is shorter than the retries can last (${formatDuration(retries)}), ` +
      'so a repeat could run twice. Lengthen the window, or shorten the retry policy.',
  );
}

function toSettings(options: Options, size: number, wait: number): Settings {
  const { concurrency = 10, timeout = 5 * MINUTE, idempotency, classify } = options;
  if (concurrency * size > MOST_HELD) throw new OptionError(`concurrency times size must be at most ${MOST_HELD}`);
  const { concurrency: tenantConcurrency, rateLimit: tenantRate } = options.perTenant ?? {};
  const policy = { ...toBackoff(options.retry), exhausted: options.retry?.exhausted ?? 'dead', classify };
  return {
    concurrency,
    policy,
    invalid: options.invalid ?? 'retry',
    timeout,
    lease: options.lease ?? 30 * SECOND,
    from: options.from ?? 'start',
    ordered: options.ordered ?? true,
    idempotency: idempotency && {
      key: idempotency.key,
      window: idempotencyWindow(idempotency.window, policy, timeout),
    },
    rateLimit: options.rateLimit,
    // Workers' options are compared as text, so these are put in one order.
    perTenant: tenantConcurrency || tenantRate ? { concurrency: tenantConcurrency, rateLimit: tenantRate } : undefined,
    breaker: (options.breaker ?? breaker(true, 'breaker')) || undefined,
    filter: options.filter,
    onDead: options.onDead,
    size,
    wait,
  };
}

export function readSettings(given: unknown): Settings {
  return toSettings(shape(readers)(given, 'subscribe'), 1, 0);
}

export function readBatchSettings(given: unknown): Settings {
  const options = readBatchOptions(given, 'subscribeBatch');
  return toSettings(options, options.size ?? 100, options.wait ?? 50);
}
