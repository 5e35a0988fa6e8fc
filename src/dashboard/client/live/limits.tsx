import type { VNode } from 'preact';
import type { TenantSettings, TenantStats } from '../../../index.js';
import { apiUrl, post } from '../api.js';
import { useLive } from '../live.js';
import { ActionButton, Confirmation } from '../parts/action.js';
import { Subject } from '../parts/basics.js';
import { type Field, Input } from '../parts/fields.js';
import type { Params } from '../route.js';

const FIELDS: Field[] = [
  { name: 'weight', label: 'Weight', input: { type: 'number', min: 1, max: 1000 } },
  { name: 'concurrency', label: 'Most running at once', input: { type: 'number', min: 1, max: 1_000_000 } },
  { name: 'max', label: 'Most in a period', input: { type: 'number', min: 1 } },
  {
    name: 'seconds',
    label: 'The period, in seconds',
    input: { type: 'number', min: 0.001, step: 0.001, required: true },
  },
];

const toFields = ({ weight, concurrency, rateLimit }: TenantStats): Params => ({
  weight: `${weight}`,
  concurrency: `${concurrency ?? ''}`,
  max: `${rateLimit?.max ?? ''}`,
  seconds: `${(rateLimit?.per ?? 1000) / 1000}`,
});

/** Only what was changed is sent. The rest may be the group's own limits, which the tenant should go on following. */
function changesOf(before: Params, after: Params): TenantSettings {
  const isChanged = (name: string): boolean => before[name] !== after[name];
  const rateLimit = after.max ? { max: Number(after.max), per: Math.round(Number(after.seconds) * 1000) } : null;
  return {
    ...(isChanged('weight') && { weight: Number(after.weight) || null }),
    ...(isChanged('concurrency') && { concurrency: Number(after.concurrency) || null }),
    ...((isChanged('max') || isChanged('seconds')) && { rateLimit }),
  };
}

export function LimitsButton({ target, stats }: { target: Params; stats: TenantStats }): VNode {
  const { noteChange } = useLive();
  const before = toFields(stats);
  const save = async (after: Params): Promise<void> => {
    const changes = changesOf(before, after);
    if (Object.keys(changes).length > 0) await post(apiUrl('tenant', target), changes).then(noteChange);
  };
  const dialog = (): VNode => (
    <Confirmation
      title="Set this tenant's weight and limits"
      subject={<Subject of={target} />}
      confirm="Save"
      onConfirm={save}
    >
      <p>
        The weight sets this tenant's share of handler time while others are waiting. Empty a field to go back to what
        the group's workers set.
      </p>
      <div class="fields">
        {FIELDS.map((field) => (
          <Input field={field} value={before[field.name]} />
        ))}
      </div>
    </Confirmation>
  );
  return <ActionButton label="Limits" dialog={dialog} />;
}
