#!/usr/bin/env node
import { createProgram } from './program.js';
import { exitOnClosedPipe, reportFailure } from './terminal/process.js';

exitOnClosedPipe();
await createProgram().parseAsync().catch(reportFailure);
