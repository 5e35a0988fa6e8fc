import fc from 'fast-check';
import { describe, it, vi } from 'vitest';
import { range, useRedis } from '../support.js';
import { expectNothingLeftBehind } from './leftovers.js';
import { expectTenantConcurrencyKept, expectTenantRatesKept } from './limits.js';
import {
  expectEndsAsModelled,
  expectKeysHeld,
  expectNoNeedlessRuns,
  expectNoneMissing,
  expectNoOverlap,
  expectOrderPerKey,
  expectPassedOn,
  expectTroubleContained,
  expectWitnessUndisturbed,
} from './promises.js';
import { scenario } from './scenario.js';
import { World } from './world.js';

/** Declares a test for each of `count` seeds. */
export function testSeeds(first: number, count: number) {
  // A run mostly waits, for a lost worker to be noticed.
  vi.setConfig({ maxConcurrency: 8 });
  const shared = useRedis();

  const keepsItsPromises = fc.asyncProperty(fc.noBias(scenario), async (drawn) => {
    await using world = new World(shared.redis, drawn);
    await world.play();
    await expectNoneMissing(world);
    expectNoOverlap(world);
    expectTenantConcurrencyKept(world);
    expectTenantRatesKept(world);
    expectWitnessUndisturbed(world);
    expectPassedOn(world);
    await expectTroubleContained(world);
    await expectNothingLeftBehind(world);
    // A replay repeats whatever history happens to be left, which no model can count.
    if (world.hasReplayed) return;
    await expectEndsAsModelled(world);
    await expectNoNeedlessRuns(world);
    expectOrderPerKey(world);
    expectKeysHeld(world);
  });

  describe.concurrent('a random mix of keys, tenants, priorities, outcomes, delays, duplicates, pauses, redrives and faults', () => {
    // A seed fixes the steps and not the timing, so shrinking would mislead.
    it.for(range(count).map((n) => first + n))('keeps promises 1, 3, 4, 5 and 10 with seed %i', (seed) =>
      fc.assert(keepsItsPromises, { seed, numRuns: 1, endOnFailure: true }),
    );
  });
}
