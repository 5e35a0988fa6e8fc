export { batchInvoker as batchJob, handlerInvoker as singleJob } from './invokers.js';
export type { SubscriptionSetup as JobSetup } from './preparer.js';
