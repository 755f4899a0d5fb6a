export type { ConformanceCase, MakeDriver } from './main/conformance/case.js';
export { casesFor, conformance } from './main/conformance/index.js';
export { newJob, settlement } from './main/conformance/samples.js';
export type * from './main/drivers/driver.js';
export { memory } from './main/drivers/memory/index.js';
export type { FinalState, NewJob, StoredJob, StoredState } from './main/drivers/stored-job.js';
export { asText } from './shared/codec/decode.js';
export type { Payload } from './shared/codec/payload.js';
export { StoreError } from './shared/errors.js';
