/** The fields of `INFO`. Managed services leave some out. */
export type Info = Partial<Record<string, string>>;

export function parseInfo(reply: string): Info {
  return Object.fromEntries(Array.from(reply.matchAll(/^(\w+):(.*?)\r?$/gm), ([, name, value]) => [name, value]));
}

/** Reads a reply in which names and values take turns, such as that of `CONFIG GET`. */
export function parsePairs(reply: string[]): Partial<Record<string, string>> {
  return Object.fromEntries(reply.flatMap((name, index) => (index % 2 ? [] : [[name, reply[index + 1]]])));
}

export interface Replica {
  address: string;
  /** How far it has acknowledged the primary's writes. */
  offset: number;
  /** Whether it has yet to acknowledge any write, as is the case while it loads a full copy. */
  isLoading: boolean;
  /** Whether it can confirm a write: it is not loading, and has answered in the last seconds. */
  isResponsive: boolean;
}

/** The replicas of a primary that are connected and have been sent its data. */
export function replicasOf(info: Info): Replica[] {
  return Object.entries(info)
    .filter(([name, value]) => /^slave\d+$/.test(name) && value?.includes('=online'))
    .map(([, value = '']) => {
      const offset = Number(/offset=(\d+)/.exec(value)?.[1]);
      // A replica keeps its link alive while it loads, so its lag looks healthy and only its offset tells.
      const isLoading = offset === 0 && Number(info.master_repl_offset) > 0;
      return {
        address: value.replace(/^ip=(.*?),port=(\d+).*/, '$1:$2'),
        offset,
        isLoading,
        isResponsive: !isLoading && /lag=[0-2]\b/.test(value),
      };
    });
}

/** How many replicas can confirm a write. */
export function responsiveReplicas(info: Info): number {
  return replicasOf(info).filter(({ isResponsive }) => isResponsive).length;
}

/** The offset that at least so many replicas have reached, or -1 if the server does not have that many. */
export function offsetOfReplicas(info: Info, count: number): number {
  const offsets = info.role === 'slave' ? [] : replicasOf(info).map(({ offset }) => offset);
  return offsets.sort((a, b) => b - a)[count - 1] ?? -1;
}

/**
 * Changes whenever a replica joins, finishes loading or leaves. The counts of syncs show even one that has joined and
 * left again.
 */
export function replicaSetVersion(info: Info): string {
  const replicas = replicasOf(info);
  const loading = replicas.filter(({ isLoading }) => isLoading);
  return [info.sync_full, info.sync_partial_ok, info.connected_slaves, replicas.length, loading.length].join();
}
