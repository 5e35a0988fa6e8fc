/** What the messages of a run are like. Each `…Every` means one message in so many. */
export interface Mix {
  tenants: number;
  /** For each tenant and producer. All tenants use the same names. */
  keys: number;
  /** How many messages of one tenant a group may run at once. The other group has no limit, so both ways are tried. */
  tenantLimits: Record<string, number>;
  priorityEvery: number;
  noTenantEvery: number;
  slowTenantEvery: number;
  hotKeyEvery: number;
  sleepEvery: number;
  failureEvery: number;
  jobEvery: number;
  delayEvery: number;
  followUpEvery: number;
  /** The milliseconds between a producer's bursts. */
  gap: number;
}

export type MixName = 'rich' | 'bulk';

export const MIXES: Record<MixName, Mix> = {
  /** Gives each fault as much as possible to strike at. */
  rich: {
    tenants: 20,
    keys: 20,
    tenantLimits: { billing: 4 },
    priorityEvery: 3,
    noTenantEvery: 8,
    slowTenantEvery: 40,
    hotKeyEvery: 20,
    sleepEvery: 5,
    failureEvery: 25,
    jobEvery: 15,
    delayEvery: 15,
    followUpEvery: 20,
    gap: 20,
  },
  /** Has the same kinds of message, but fewer of those that need a script call to themselves. */
  bulk: {
    tenants: 10,
    keys: 500,
    tenantLimits: { billing: 64 },
    priorityEvery: 50,
    noTenantEvery: 100,
    slowTenantEvery: 1000,
    hotKeyEvery: 200,
    sleepEvery: 200,
    failureEvery: 200,
    jobEvery: 500,
    delayEvery: 200,
    followUpEvery: 200,
    gap: 150,
  },
};
