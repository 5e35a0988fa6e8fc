import type { Deployment } from '../redis/deployment.js';
import { type Info, replicaSetVersion, responsiveReplicas } from '../redis/info.js';
import { ConnectionError } from '../util/errors.js';
import { SECOND } from '../util/units.js';

/** Asking opens a socket to every Sentinel, so even an answer that may soon change is kept for this long. */
const SHORTEST_LIFE = SECOND;

interface Answer {
  /** The replicas as they were when the Sentinels were asked. */
  version: string;
  expires: number;
  /** Why the primary may be on its way out, if it may. */
  reason: Promise<string | undefined>;
}

/** Asks the Sentinels whether one server is still the primary, on behalf of all the steps that are stored on it. */
export class FailoverCheck {
  readonly #redis: Deployment;
  #answer: Answer | undefined;
  #hasWarned = false;

  constructor(redis: Deployment) {
    this.#redis = redis;
  }

  /** Rejects unless no replica had been promoted when the primary gave this `INFO`. */
  async ruleOut(info: Info): Promise<void> {
    const version = [replicaSetVersion(info), responsiveReplicas(info)].join();
    if (this.#answer?.version !== version || this.#answer.expires < performance.now()) {
      const answer: Answer = { version, expires: Infinity, reason: this.#ask(info) };
      this.#answer = answer;
      answer.reason.then((reason) => {
        // A promotion shows as a change among the replicas, unless the primary has lost them all already.
        if (reason || responsiveReplicas(info) === 0) answer.expires = performance.now() + SHORTEST_LIFE;
      });
    }
    const reason = await this.#answer.reason;
    if (reason) throw new ConnectionError(reason);
  }

  async #ask(info: Info): Promise<string | undefined> {
    const risk = await this.#redis.findFailoverRisk(info);
    const isInDoubt = risk?.isCertain === false;
    if (isInDoubt && !this.#hasWarned) {
      this.#redis.logger.warn({ reason: risk.reason }, 'Steps wait until a failover can be ruled out');
    }
    this.#hasWarned = isInDoubt;
    return risk?.reason;
  }
}
