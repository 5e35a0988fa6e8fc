import type { Deployment } from '../redis/deployment.js';
import { type Info, replicaSetVersion, replicasOf, responsiveReplicas } from '../redis/info.js';
import { ConnectionError } from '../util/errors.js';
import { SECOND } from '../util/units.js';

/** Asking opens a socket to every Sentinel, so each answer is kept for at least this long. */
const ASK_GAP = SECOND;
/** For this long, steps go by the last answer about a primary with no replica while the next one is on its way. */
const LIFE_WITHOUT_REPLICA = 10 * SECOND;

interface Replicas {
  version: string;
  /** How many of them answer. */
  count: number;
}

interface Question extends Replicas {
  expires: number;
  /** Why the primary may be on its way out, if it may. */
  reason?: Promise<string | undefined>;
}

/** Asks the Sentinels whether one server is still the primary, on behalf of all the steps that are stored on it. */
export class FailoverCheck {
  readonly #redis: Deployment;
  /** The replicas as they were when a failover was last ruled out. */
  #trusted: (Replicas & { at: number }) | undefined;
  #question: Question | undefined;
  #hasWarned = false;

  constructor(redis: Deployment) {
    this.#redis = redis;
  }

  /** Rejects if a replica may have been promoted when the primary gave this `INFO`. */
  async ruleOut(info: Info): Promise<void> {
    const [version, count, trusted] = [replicaSetVersion(info), responsiveReplicas(info), this.#trusted];
    // A replica that answers has not been promoted, so there is nothing to ask when the last silent one is back.
    if (trusted?.version === version && count === replicasOf(info).length) trusted.count = count;
    const isUnchanged = trusted?.version === version && trusted.count === count;
    // A promotion shows as a change among the replicas, unless the primary has lost them all already.
    if (isUnchanged && count > 0) return;

    const question = this.#questionAbout(info, { version, count });
    // A host that is down makes every answer slow, so waiting for each would hold steps up for most of the time.
    if (isUnchanged && performance.now() - trusted.at < LIFE_WITHOUT_REPLICA) return;
    const reason = await question.reason;
    if (reason) throw new ConnectionError(reason);
  }

  #questionAbout(info: Info, { version, count }: Replicas): Question {
    const last = this.#question;
    if (last?.version === version && last.count === count && performance.now() < last.expires) return last;
    const question: Question = { version, count, expires: Infinity };
    this.#question = question;
    question.reason = this.#ask(info, question);
    return question;
  }

  async #ask(info: Info, question: Question): Promise<string | undefined> {
    const risk = await this.#redis.findFailoverRisk(info);
    const [{ version, count }, now] = [question, performance.now()];
    question.expires = now + ASK_GAP;
    if (!risk && question === this.#question) this.#trusted = { version, count, at: now };
    const isInDoubt = risk?.isCertain === false && !this.#redis.closed.aborted;
    // Trust in all the replicas outlasts a doubt about some, since they would not all answer again after a promotion.
    const linked = replicasOf(info).length;
    if (risk && !(isInDoubt && count < linked && this.#trusted?.count === linked)) this.#trusted = undefined;

    if (isInDoubt && !this.#hasWarned) {
      this.#redis.logger.warn({ reason: risk.reason }, 'Steps wait until a failover can be ruled out');
    }
    this.#hasWarned = isInDoubt;
    return risk?.reason;
  }
}
