import { type Letter, readLetter } from '../dead-letters/letters.js';
import { resolveHandle } from '../dead-letters/selection.js';
import { refOfSerial } from '../dead-letters/store.js';
import type { Group } from '../storage/group.js';
import { type SavedWork, type StoredWork, toSavedWork } from '../storage/saved.js';
import { ON_GROUP, Query } from '../storage/script.js';
import statusLua from './status.lua';

const SAVED = new Query<{ saved?: StoredWork }>(ON_GROUP, statusLua, 'saved');

/** The steps and the checkpoint of a message or a letter. */
export async function readSaved(group: Group, ref: string): Promise<SavedWork> {
  return toSavedWork((await group.run(SAVED, { ref })).result.saved);
}

export async function readLetterWithSteps(groups: Group[], handle: unknown): Promise<(Letter & SavedWork) | undefined> {
  const letter = await readLetter(groups, handle);
  const { group, serial } = resolveHandle(groups, handle);
  return letter && group && { ...letter, ...(await readSaved(group, refOfSerial(serial))) };
}
