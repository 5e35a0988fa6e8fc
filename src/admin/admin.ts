import { type Action, type ActionFilter, type ActionOptions, listActions } from '../actions/actions.js';
import type { Alert } from '../alerts/alert.js';
import type { HistoryPoint } from '../alerts/history.js';
import { Overview, type ThresholdScope } from '../alerts/overview.js';
import type { ThresholdOptions, Thresholds } from '../alerts/thresholds.js';
import { type TopicRef, toTopic } from '../core/topic.js';
import { type Cause, countCauses } from '../dead-letters/causes.js';
import {
  type PurgeOptions,
  purge,
  type RedriveOptions,
  type ReviewOptions,
  redrive,
  review,
} from '../dead-letters/changes.js';
import { type Letter, type LetterPage, type PageOptions, readLetters, readPage } from '../dead-letters/letters.js';
import { type Preview, type PreviewOptions, preview } from '../dead-letters/preview.js';
import type { LetterFilter, LetterOptions } from '../dead-letters/selection.js';
import type { Receipt } from '../publish/pending.js';
import type { Publisher } from '../publish/publisher.js';
import { listSchedules, requireSchedule, type SchedulePage, type SchedulePageOptions } from '../schedule/controls.js';
import { type Schedule, toSchedule } from '../schedule/stored.js';
import type { Tick } from '../schedule/ticks.js';
import { type TopicStats, topicStats } from '../stats/stats.js';
import type { Findings } from '../stats/survey.js';
import type { TenantStats } from '../stats/tenants.js';
import type { Catalog } from '../storage/catalog.js';
import type { Group } from '../storage/group.js';
import type { SavedWork } from '../storage/saved.js';
import { type StoredMessage, toJsonLine } from '../storage/stored-message.js';
import type { StoredTopic } from '../storage/stored-topic.js';
import { keyName } from '../util/options.js';
import {
  deleteGroup,
  deleteTopic,
  type PauseOptions,
  previewReplay,
  replay,
  setPaused,
  setThresholds,
} from './controls.js';
import {
  changeDelayed,
  type DelayedFilter,
  type DelayedPage,
  type DelayedPageOptions,
  pageOfDelayed,
} from './delayed.js';
import { type DoctorOptions, examine } from './doctor.js';
import { type EraseOptions, type ErasePreview, type ErasePreviewOptions, erase, previewErase } from './erase/erase.js';
import type { EraseSelector } from './erase/selector.js';
import { type Found, find } from './find.js';
import type { Finding } from './finding.js';
import { type Blocker, type BlockerOptions, listBlockers } from './live/blockers.js';
import {
  type MessageChangeOptions,
  type MessagePreview,
  type MessagePreviewOptions,
  previewMessages,
  retryNow,
  skip,
} from './live/changes.js';
import type { MessageFilter } from './live/filter.js';
import { type MessagePage, type MessagePageOptions, pageOfMessages } from './live/messages.js';
import {
  type Correction,
  type CorrectionOptions,
  publishTest,
  redriveCorrected,
  type TestMessageOptions,
} from './publish.js';
import { requireTopic } from './require-topic.js';
import { readLetterWithSteps } from './saved-work.js';
import { changeSchedule, runSchedule } from './schedules.js';
import { type TailOptions, tail } from './tail.js';
import { setTenant, type TenantSettings, tenantStats } from './tenants.js';
import { type OutdatedTopic, previewUpgrades, runUpgrades } from './upgrade.js';

/** What an operator can see and do. It creates nothing: a topic or group that does not exist is a `NotFoundError`. */
export class Admin {
  /** The same calls, but with each topic's `redact` paths hidden in the messages that they give. Tools use this. */
  declare readonly redacted: Admin;

  readonly #catalog: Catalog;
  readonly #publisher: Publisher;
  readonly #monitoring: Overview;

  /** @internal */
  constructor(catalog: Catalog, publisher: Publisher) {
    this.#publisher = publisher;
    this.#catalog = catalog;
    this.#monitoring = new Overview(catalog);
  }

  /** The names of all topics. */
  topics(): Promise<string[]> {
    return this.#catalog.names();
  }

  /** The state of a topic and of each of its groups. */
  async stats(topic: TopicRef): Promise<TopicStats> {
    return topicStats(await this.#topic(topic));
  }

  /** The state of every topic. One that cannot be read is named, and does not hide the others. */
  survey(): Promise<Findings> {
    return this.#monitoring.survey();
  }

  /** A group's last hour, oldest first and ending now. A stretch in which nothing changed has only its ends. */
  async history(topic: TopicRef, group: string): Promise<HistoryPoint[]> {
    return this.#monitoring.history(toTopic(topic).name, group);
  }

  /** What needs a person now, critical ones first. It needs no running monitor, and announces nothing. */
  alerts(): Promise<Alert[]> {
    return this.#monitoring.alerts();
  }

  /** The thresholds in force for a topic or a group. Default: those for everything. */
  thresholds(scope?: ThresholdScope): Promise<Thresholds> {
    return this.#monitoring.thresholds(scope);
  }

  /** Changes thresholds for every process. A group's come before its topic's. Default scope: everything. */
  async setThresholds(changes: ThresholdOptions, scope?: ThresholdScope, options?: ActionOptions): Promise<void> {
    await setThresholds(this.#catalog, this.#monitoring, changes, scope, options);
  }

  /** A group's dead letters, oldest first. */
  async *deadLetters(topic: TopicRef, group: string, filter?: LetterFilter): AsyncGenerator<Letter> {
    yield* this.shown(topic, readLetters(await this.#group(topic, group), filter, { kind: 'dead' }));
  }

  /** A group's discards of the last 7 days, oldest first. */
  async *discarded(topic: TopicRef, group: string, filter?: LetterFilter): AsyncGenerator<Letter> {
    yield* this.shown(topic, readLetters(await this.#group(topic, group), filter, { kind: 'discarded' }));
  }

  /** A page of letters, newest first. Letters that come or go between pages cause no gap and no repeat. */
  async letters(topic: TopicRef, group: string, filter?: LetterFilter, options?: PageOptions): Promise<LetterPage> {
    return readPage(await this.#group(topic, group), filter, options);
  }

  /** A letter of either kind with its steps and checkpoint, unless it has been redriven or purged, or has expired. */
  async letter(topic: TopicRef, group: string, handle: string): Promise<(Letter & SavedWork) | undefined> {
    return readLetterWithSteps(await this.#group(topic, group), handle);
  }

  /** How many letters each cause has, commonest first. Without a filter, no letter has to be read. */
  async causes(topic: TopicRef, group: string, filter?: LetterFilter, options?: LetterOptions): Promise<Cause[]> {
    return countCauses(await this.#group(topic, group), filter, options);
  }

  /** What a filter matches now. It changes nothing. To change those letters and no others, pass on its `filter`. */
  async preview(topic: TopicRef, group: string, filter?: LetterFilter, options?: PreviewOptions): Promise<Preview> {
    return preview(await this.#group(topic, group), filter, options);
  }

  /** Letters as JSON Lines, oldest first. Each string ends in a line break. */
  async *exportLetters(
    topic: TopicRef,
    group: string,
    filter?: LetterFilter,
    options?: LetterOptions,
  ): AsyncGenerator<string> {
    const letters = this.shown(topic, readLetters(await this.#group(topic, group), filter, options));
    for await (const letter of letters) yield `${toJsonLine(letter)}\n`;
  }

  /** Gives letters fresh attempts, in this group only, under the same ids. Returns how many. */
  async redrive(topic: TopicRef, group: string, filter?: LetterFilter, options?: RedriveOptions): Promise<number> {
    return redrive(await this.#group(topic, group), filter, options);
  }

  /**
   * Redrives one letter with other data, in this group only, and resolves to whether it was still there. A hidden field
   * that still says `'[redacted]'` keeps its value.
   */
  async redriveCorrected(
    topic: TopicRef,
    group: string,
    handle: string,
    correction: Correction,
    options?: CorrectionOptions,
  ): Promise<boolean> {
    const groups = await this.#group(topic, group);
    return redriveCorrected(this.#publisher.middleware, toTopic(topic), groups, handle, correction, options);
  }

  /** Publishes one message to a topic that exists, as an action that is recorded. */
  async publish(topic: TopicRef, data: unknown, options?: TestMessageOptions): Promise<Receipt> {
    return publishTest(this.#publisher, toTopic(topic), await this.#topic(topic), data, options);
  }

  /** Marks letters as looked at, and returns how many. It passes over the reviewed, unless the filter asks for them. */
  async review(topic: TopicRef, group: string, filter?: LetterFilter, options?: ReviewOptions): Promise<number> {
    return review(await this.#group(topic, group), filter, options);
  }

  /** Deletes letters for good, and releases their outbox rows. Returns how many. */
  async purge(
    topic: TopicRef,
    group: string,
    filter: LetterFilter | undefined,
    options: PurgeOptions,
  ): Promise<number> {
    return purge(await this.#group(topic, group), filter, options);
  }

  /**
   * Where a message is now in each group, or nothing if Redis does not have it. Ids are not indexed, so this reads the
   * whole topic, in short steps.
   */
  async find(topic: TopicRef, id: string, options?: { signal?: AbortSignal }): Promise<Found | undefined> {
    return find(await this.#topic(topic), id, options);
  }

  /** A page of the messages that a group has not settled, oldest first. Go on while it has a `next`. */
  async messages(
    topic: TopicRef,
    group: string,
    filter?: MessageFilter,
    options?: MessagePageOptions,
  ): Promise<MessagePage> {
    return pageOfMessages(await this.#topic(topic), await this.#group(topic, group), filter, options);
  }

  /** The keys and tenants with most messages behind them, each with the message in front. */
  async blockers(topic: TopicRef, group: string, options?: BlockerOptions): Promise<Blocker[]> {
    return listBlockers(await this.#group(topic, group), options);
  }

  /** What a filter matches now. It changes nothing. To change those messages and no others, pass on its `filter`. */
  async previewMessages(
    topic: TopicRef,
    group: string,
    filter?: MessageFilter,
    options?: MessagePreviewOptions,
  ): Promise<MessagePreview> {
    return previewMessages(await this.#group(topic, group), filter, options);
  }

  /** Ends the wait of messages that are retrying. Returns how many. */
  async retryNow(
    topic: TopicRef,
    group: string,
    filter?: MessageFilter,
    options?: MessageChangeOptions,
  ): Promise<number> {
    return retryNow(await this.#group(topic, group), filter, options);
  }

  /** Makes dead letters of unsettled messages, and aborts those that are running. Returns how many. */
  async skip(topic: TopicRef, group: string, filter: MessageFilter, options?: MessageChangeOptions): Promise<number> {
    return skip(await this.#group(topic, group), filter, options);
  }

  /** What `erase` would remove now, by place. It changes nothing, and reads the whole topic in short steps. */
  async previewErase(topic: TopicRef, selector: EraseSelector, options?: ErasePreviewOptions): Promise<ErasePreview> {
    return previewErase(await this.#topic(topic), selector, options);
  }

  /**
   * Removes a key's or a tenant's messages, or one message, from every place that Ackline keeps them, and aborts those
   * that are running. Returns how many.
   */
  async erase(topic: TopicRef, selector: EraseSelector, options: EraseOptions): Promise<number> {
    return erase(await this.#topic(topic), selector, options, this.#catalog);
  }

  /** A page of the topic's messages that are not due yet, soonest first. */
  async delayed(topic: TopicRef, filter?: DelayedFilter, options?: DelayedPageOptions): Promise<DelayedPage> {
    return pageOfDelayed(await this.#topic(topic), filter, options);
  }

  /** Removes a delayed message, and resolves to whether that was in time. */
  async cancelDelayed(topic: TopicRef, handle: string, options?: ActionOptions): Promise<boolean> {
    return changeDelayed(await this.#topic(topic), 'cancel', handle, options);
  }

  /** Makes a delayed message due now. Resolves to false if it was due or gone already. */
  async releaseDelayed(topic: TopicRef, handle: string, options?: ActionOptions): Promise<boolean> {
    return changeDelayed(await this.#topic(topic), 'release', handle, options);
  }

  /** Follows a topic's messages, in order within each partition. It joins no group and holds back no trimming. */
  async *tail(topic: TopicRef, options?: TailOptions): AsyncGenerator<StoredMessage> {
    yield* this.shown(topic, tail(await this.#topic(topic), options));
  }

  /** Stops every worker of a group from taking messages, or one key's or tenant's. Those that are running finish. */
  async pause(topic: TopicRef, group: string, options?: PauseOptions): Promise<void> {
    await setPaused(await this.#group(topic, group), 'pause', options);
  }

  /** Undoes `pause`. */
  async resume(topic: TopicRef, group: string, options?: PauseOptions): Promise<void> {
    await setPaused(await this.#group(topic, group), 'resume', options);
  }

  /** What one tenant has in a group, and the limits that apply to it. */
  async tenant(topic: TopicRef, group: string, tenant: string): Promise<TenantStats> {
    return tenantStats(await this.#group(topic, group), tenant);
  }

  /** Gives one tenant of a group a weight or limits of its own. `null` removes them all. */
  async setTenant(
    topic: TopicRef,
    group: string,
    tenant: string,
    settings: TenantSettings | null,
    options?: ActionOptions,
  ): Promise<void> {
    await setTenant(await this.#group(topic, group), tenant, settings, options);
  }

  /** How many messages `replay` would make the group read again, if it went back now. It changes nothing. */
  async previewReplay(topic: TopicRef, group: string, from: 'start' | Date = 'start'): Promise<number> {
    return previewReplay(await this.#group(topic, group), from);
  }

  /**
   * Makes a group handle again what is still in history, from a time on. Default: from the start. Returns how many
   * messages that was just before the group went back.
   */
  async replay(
    topic: TopicRef,
    group: string,
    from: 'start' | Date = 'start',
    options?: ActionOptions,
  ): Promise<number> {
    return replay(await this.#group(topic, group), from, options);
  }

  /** A page of a topic's schedules, by name, each with its last and next tick. */
  async schedules(topic: TopicRef, options?: SchedulePageOptions): Promise<SchedulePage> {
    return listSchedules(await this.#topic(topic), options);
  }

  /** One schedule, with its last and next tick. */
  async schedule(topic: TopicRef, name: string): Promise<Schedule> {
    const stored = await this.#topic(topic);
    const [{ schedule }] = await requireSchedule(stored, name);
    return toSchedule(stored.name, schedule);
  }

  /** Publishes a schedule's message now, also while it is paused. Its ticks stay as they are. */
  async runSchedule(topic: TopicRef, name: string, options?: ActionOptions): Promise<Tick> {
    return runSchedule(this.#catalog, await this.#topic(topic), name, options);
  }

  /** Stops a schedule's ticks. The pause outlasts deploys. */
  async pauseSchedule(topic: TopicRef, name: string, options?: ActionOptions): Promise<void> {
    await changeSchedule('pause', await this.#topic(topic), name, options);
  }

  /** Undoes `pauseSchedule`. The ticks that passed meanwhile are not published. */
  async resumeSchedule(topic: TopicRef, name: string, options?: ActionOptions): Promise<void> {
    await changeSchedule('resume', await this.#topic(topic), name, options);
  }

  /** Deletes a schedule for every process. The next call of `bus.schedule` for it makes it anew. */
  async deleteSchedule(topic: TopicRef, name: string, options?: ActionOptions): Promise<void> {
    await changeSchedule('delete', await this.#topic(topic), name, options);
  }

  /** Deletes a group with its unsettled messages and letters. Its workers stop. */
  async deleteGroup(topic: TopicRef, group: string, options?: ActionOptions): Promise<void> {
    await deleteGroup(await this.#group(topic, group), options);
    await this.#monitoring.forgetGroup(toTopic(topic).name, group);
  }

  /** Deletes a topic with its groups, messages and schedules. An adopted stream stays, without Ackline's groups. */
  async deleteTopic(topic: TopicRef, options?: ActionOptions): Promise<void> {
    const stored = await this.#topic(topic);
    await this.#monitoring.forgetTopic(stored, () => deleteTopic(stored, options));
  }

  /** The topics that `upgrade` would upgrade, and who still uses them. Default: of all topics. It changes nothing. */
  async previewUpgrade(topic?: TopicRef): Promise<OutdatedTopic[]> {
    return previewUpgrades(this.#catalog, topic);
  }

  /**
   * Upgrades what an older release has stored, even while that release runs. Its processes are refused from then on.
   * Default: every topic. Returns the names of those that needed it.
   */
  async upgrade(topic?: TopicRef, options?: ActionOptions): Promise<string[]> {
    return runUpgrades(this.#catalog, topic, options);
  }

  /** What operators have done, newest first. The last 1,000 actions are kept. */
  actions(filter?: ActionFilter): Promise<Action[]> {
    return listActions(this.#catalog, filter);
  }

  /** Checks every primary and every group, and gives the fix for whatever is amiss. */
  doctor(options?: DoctorOptions): Promise<Finding[]> {
    return examine(this.#catalog, options);
  }

  /** @internal Gives messages as this object shows them. */
  protected shown<Message extends StoredMessage>(
    _topic: TopicRef,
    messages: AsyncGenerator<Message>,
  ): AsyncGenerator<Message> {
    return messages;
  }

  #topic(topic: TopicRef): Promise<StoredTopic> {
    return requireTopic(this.#catalog, topic);
  }

  async #group(topic: TopicRef, group: string): Promise<Group[]> {
    keyName(group, 'The name of a group');
    return (await this.#topic(topic)).group(group);
  }
}
