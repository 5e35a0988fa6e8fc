import type { VNode } from 'preact';
import { useRef, useState } from 'preact/hooks';
import { counted } from '../../../util/units.js';
import type { ErasePlan, Job } from '../../views.js';
import { apiUrl, getPrivately, post } from '../api.js';
import { number, words } from '../format.js';
import { useLive } from '../live.js';
import { Confirmation, TypeToConfirm } from '../parts/action.js';
import { Facts, Form, Problem, Subject } from '../parts/basics.js';
import { useDialog } from '../parts/dialogs.js';
import { filledIn, ID, Input, KEY, TENANT } from '../parts/fields.js';
import { useReading } from '../reading.js';
import type { Params } from '../route.js';

const PLACES: Record<string, string> = {
  outbox: 'Outbox rows',
  delayed: 'Delayed',
  stream: 'In the stream',
  retries: 'Kept by groups',
  dead: 'Dead letters',
  discarded: 'Discards',
  results: 'Results',
  receipts: 'Outbox receipts',
  schedules: 'Schedules',
};

const NO_DATABASE =
  'This topic has an outbox, and this dashboard was not given its database. Start it with --database, ' +
  'or the option “database”, or erase from code.';

function Plan({ plan: { places, lacksDatabase }, selector }: { plan: ErasePlan; selector: Params }): VNode {
  const copies = Object.entries(places).map(([place, amount]) => [PLACES[place] ?? words(place), number(amount)]);
  return (
    <>
      {copies.length === 0 ? (
        <p>Nothing matches, so check the spelling. An erase would still take the name out of the record of actions.</p>
      ) : (
        <>
          <p>These copies are deleted for good, with any that arrive meanwhile. Any that is running is aborted.</p>
          <Facts facts={Object.fromEntries(copies)} />
        </>
      )}
      {selector.key && !selector.tenant && (
        <p>A key belongs to its tenant, so this takes only messages with no tenant.</p>
      )}
      {lacksDatabase ? <Problem error={new Error(NO_DATABASE)} /> : <TypeToConfirm text="erase" />}
    </>
  );
}

function EraseConfirmation({
  topic,
  selector,
  onStarted,
}: {
  topic: string;
  selector: Params;
  onStarted(): void;
}): VNode {
  const { follow } = useLive();
  const preview = useReading('erase', (signal) =>
    getPrivately<ErasePlan>(apiUrl('erase/preview', { topic }), selector, signal),
  );
  const plan = preview.value;
  const start = async (_: Params, id: string): Promise<void> => {
    follow(await post<Job>(apiUrl('erase', { topic }), { id, selector, limit: plan?.count || 1, confirm: true }));
    onStarted();
  };
  return (
    <Confirmation
      title={`Erase ${plan ? counted(plan.count, 'message') : ''}`}
      subject={<Subject of={{ topic, ...selector }} />}
      preview={preview}
      confirm={plan?.lacksDatabase ? undefined : 'Erase for good'}
      isDangerous
      onConfirm={start}
    >
      {plan && <Plan plan={plan} selector={selector} />}
    </Confirmation>
  );
}

/** Unlike a filter, this form keeps its values out of the URL, and so out of the browser's history. */
export function Erase({ topic }: { topic: string }): VNode {
  const { open } = useDialog();
  const { isStale } = useLive();
  const [problem, setProblem] = useState<Error>();
  const card = useRef<HTMLDivElement>(null);
  const clear = (): void => card.current?.querySelector('form')?.reset();
  const preview = (fields: Params): void => {
    const selector = filledIn(fields);
    const isValid = Boolean(selector.id) !== Boolean(selector.tenant ?? selector.key);
    setProblem(isValid ? undefined : new Error("Type a tenant, a key or both, or else only a message's id."));
    if (isValid) open(<EraseConfirmation topic={topic} selector={selector} onStarted={clear} />);
  };
  return (
    <div class="card" ref={card}>
      <p class="note">
        Removes a tenant's or a key's messages, or one message, from this topic and all its groups. You see what would
        go before anything does. The record of the action does not have the name.
      </p>
      <Form class="filters last" onSubmit={preview}>
        {[TENANT, KEY, ID].map((field) => (
          <Input field={field} />
        ))}
        <button type="submit" disabled={isStale}>
          Erase…
        </button>
        <Problem error={problem} />
      </Form>
    </div>
  );
}
