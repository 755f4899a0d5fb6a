import { type MessagePort, workerData } from 'node:worker_threads';
import { type Endpoint, expose } from 'comlink';
import { Service } from './sqlite/service.js';

export type { Calls, Service } from './sqlite/service.js';

const { path, port } = workerData as { path: string; port: MessagePort & Endpoint };

expose(new Service(path), port);
