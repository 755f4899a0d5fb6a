// Adds a backlog from a process of its own, so that the worker's memory and heap owe nothing to it.
import { fill } from './measures.mjs';

const { url, contender, count } = JSON.parse(process.argv[2]);
const { open } = await import(`./queues/${contender.queue}.mjs`);
const queue = await open(url, contender);
await fill(queue, count);
await queue.close();
process.exit();
