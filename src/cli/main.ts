#!/usr/bin/env node
import { createRequire } from 'node:module';
import { createProgram } from './program.js';
import { exitOnClosedPipe, reportFailure } from './terminal/process.js';

const { version } = createRequire(import.meta.url)('ackline/package.json');

exitOnClosedPipe();
await createProgram(version).parseAsync().catch(reportFailure);
