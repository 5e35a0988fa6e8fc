import { ConnectionError, OptionError } from '../util/errors.js';
import { SingleFlight } from '../util/single-flight.js';
import { withinUnblocked } from '../util/timers.js';
import { SECOND } from '../util/units.js';

/** Gives the password that is valid now, such as a token of AWS IAM or Microsoft Entra. */
export type PasswordFunction = () => string | PromiseLike<string>;

const LONGEST_CALL = 4 * SECOND;
const RECENT = 30 * SECOND;

/** The user's password function, which all the sockets of a bus share. */
export class RenewablePassword {
  readonly #give: PasswordFunction;
  readonly #call = new SingleFlight<string>();
  #last: { password: string; at: number } | undefined;

  constructor(give: PasswordFunction) {
    this.#give = give;
  }

  /** For a new socket, which an expired token would fail. */
  current(): Promise<string> {
    return this.#call.run(() =>
      withinUnblocked(LONGEST_CALL, this.#ask(), () => {
        throw new ConnectionError('The password function has not answered.');
      }),
    );
  }

  /** For an open socket, so that many of them renew their logins with one call. */
  async recent(): Promise<string> {
    return this.#last && Math.abs(Date.now() - this.#last.at) < RECENT ? this.#last.password : this.current();
  }

  async #ask(): Promise<string> {
    let password: unknown;
    try {
      password = await this.#give();
    } catch (error) {
      const kind = error instanceof Error ? error.name : 'an error';
      throw new ConnectionError(`The password function threw ${kind}. Its text may hold a secret, so log it there.`);
    }
    if (typeof password !== 'string' || !password) {
      throw new OptionError('The password function must return a string that is not empty');
    }
    this.#last = { password, at: Date.now() };
    return password;
  }
}
