import type { Command } from 'commander';
import { connectToAnyNode } from '../../bus/connect.js';
import type { Finding } from '../../index.js';
import { type BusFlags, busCommand, toConnectOptions } from '../connection.js';
import { paragraphs, wrap } from '../terminal/layout.js';
import { report } from '../terminal/output.js';
import { whileShowing } from '../terminal/progress.js';

function findingView({ status, check, detail, fix }: Finding): string[] {
  const label = `  ${(status === 'ok' ? status : status.toUpperCase()).padEnd(9)}${check.padEnd(13)}`;
  // A fix is not wrapped, so that it can be pasted.
  return [...wrap(label, detail), ...(fix ? [`    Fix: ${fix}`] : [])];
}

function findingsView(findings: Finding[]): string[] {
  const subjects = [...new Set(findings.map(({ subject }) => subject))];
  return paragraphs(
    ...subjects.map((subject) => [
      subject,
      ...findings.filter((found) => found.subject === subject).flatMap(findingView),
    ]),
  );
}

export function addDoctor(program: Command): void {
  busCommand(program, 'doctor', 'check how Redis is set up; exit with 1 for a problem')
    .option('--abandoned-after <duration>', 'warn of a group that has had no worker for this long (default: 24h)')
    .action(async (flags: BusFlags & { abandonedAfter?: string }) => {
      await using bus = await connectToAnyNode(await toConnectOptions(flags));
      const findings = await whileShowing('Checking', bus.admin.doctor({ abandonedAfter: flags.abandonedAfter }));
      if (findings.some(({ status }) => status === 'problem')) process.exitCode = 1;
      await report(flags, findings, ...findingsView(findings));
    });
}
