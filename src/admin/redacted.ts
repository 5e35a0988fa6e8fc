import { hidesAny, REDACTED, Redaction } from '../core/redact.js';
import { type TopicRef, toTopic } from '../core/topic.js';
import type { Publisher } from '../publish/publisher.js';
import type { Catalog } from '../storage/catalog.js';
import type { SavedWork } from '../storage/saved.js';
import type { StoredMessage } from '../storage/stored-message.js';
import { SECOND } from '../util/units.js';
import { Admin } from './admin.js';

type Method = { [Name in keyof Admin]: Admin[Name] extends (...args: never[]) => unknown ? Name : never }[keyof Admin];
type Args<Name extends Method> = Parameters<Admin[Name]>;
type Result<Name extends Method> = ReturnType<Admin[Name]>;

/** These fields are never scrubbed, since commands take them as arguments and the tools branch on them. */
const NAMES = new Set(['id', 'key', 'tenant', 'priority', 'handle', 'group', 'state', 'settledAs', 'kind', 'reason']);

/** The paths also apply to each step's result and to the checkpoint, if those have fields. */
function hideSaved<Part extends object>(part: Part, paths: string): Part {
  const { steps, checkpoint } = part as SavedWork;
  const hideFields = (value: unknown): unknown =>
    typeof value === 'object' ? new Redaction([value], paths).data[0] : value;
  const results = steps && Object.entries(steps).map(([name, result]) => [name, hideFields(result)]);
  return {
    ...part,
    ...(results && { steps: Object.fromEntries(results) }),
    ...(checkpoint !== undefined && { checkpoint: hideFields(checkpoint) }),
  };
}

/** Takes hidden values out of what is known of a message, such as its errors. */
function scrub<Part extends object>(part: Part, redaction: Redaction, paths: string): Part {
  const entries = Object.entries(hideSaved(part, paths));
  const scrubbed = entries.map(([name, value]) => [name, NAMES.has(name) ? value : redaction.scrub(value)]);
  return Object.fromEntries(scrubbed);
}

/** A message with its hidden fields replaced. */
function hide<Message extends StoredMessage>(message: Message, paths: string | undefined): Message {
  if (!hidesAny(paths)) return message;
  const { data, json: _json, raw, ...rest } = message;
  // Nothing says which part of an entry that cannot be decoded is which field.
  if (raw) return { ...message, raw: { ...raw, data: REDACTED }, isRedacted: true };
  const redaction = new Redaction([data], paths);
  if (!redaction.hasHidden) return hideSaved(message, paths);
  return { ...scrub(rest, redaction, paths), data: redaction.data[0], isRedacted: true } as Message;
}

/** The same as `Admin`, but every message that it gives has its topic's `redact` paths hidden. */
class RedactedAdmin extends Admin {
  readonly #catalog: Catalog;

  constructor(catalog: Catalog, publisher: Publisher) {
    super(catalog, publisher);
    this.#catalog = catalog;
  }

  override async letters(...args: Args<'letters'>): Result<'letters'> {
    const [page, paths] = [await super.letters(...args), await this.#pathsOf(args[0])];
    return { ...page, letters: page.letters.map((letter) => hide(letter, paths)) };
  }

  override async letter(...args: Args<'letter'>): Result<'letter'> {
    const letter = await super.letter(...args);
    return letter && hide(letter, await this.#pathsOf(args[0]));
  }

  override async messages(...args: Args<'messages'>): Result<'messages'> {
    const [page, paths] = [await super.messages(...args), await this.#pathsOf(args[0])];
    return { ...page, messages: page.messages.map((message) => hide(message, paths)) };
  }

  override async delayed(...args: Args<'delayed'>): Result<'delayed'> {
    const [page, paths] = [await super.delayed(...args), await this.#pathsOf(args[0])];
    return { ...page, messages: page.messages.map((message) => hide(message, paths)) };
  }

  override async blockers(...args: Args<'blockers'>): Result<'blockers'> {
    const [blockers, paths] = [await super.blockers(...args), await this.#pathsOf(args[0])];
    return blockers.map((blocker) =>
      blocker.message ? { ...blocker, message: hide(blocker.message, paths) } : blocker,
    );
  }

  override async find(...args: Args<'find'>): Result<'find'> {
    const [found, paths] = [await super.find(...args), await this.#pathsOf(args[0])];
    if (!found || !hidesAny(paths)) return found;
    const redaction = new Redaction([found.message.data], paths);
    return { message: hide(found.message, paths), places: found.places.map((place) => scrub(place, redaction, paths)) };
  }

  /** A tail can run for days, so the paths are read again now and then. */
  protected override async *shown<Message extends StoredMessage>(
    topic: TopicRef,
    messages: AsyncGenerator<Message>,
  ): AsyncGenerator<Message> {
    let [paths, readAt]: [string | undefined, number] = [undefined, -Infinity];
    for await (const message of messages) {
      if (performance.now() - readAt > SECOND) [paths, readAt] = [await this.#pathsOf(topic), performance.now()];
      yield hide(message, paths);
    }
  }

  async #pathsOf(topic: TopicRef): Promise<string | undefined> {
    return (await this.#catalog.find(toTopic(topic).name)).listing.settings.redact;
  }
}

export function createAdmin(catalog: Catalog, publisher: Publisher): Admin {
  const redacted = new RedactedAdmin(catalog, publisher);
  Object.defineProperty(redacted, 'redacted', { value: redacted });
  return Object.defineProperty(new Admin(catalog, publisher), 'redacted', { value: redacted });
}
