// One of the processes that call the strict API.
import { Agent, get } from 'node:http';

const { contender, api, ...terms } = JSON.parse(process.argv[2]);
const agent = new Agent({ keepAlive: true, maxSockets: 32 });

/** Resolves to the milliseconds that the API asks to wait, or to 0 if it served the request. */
const call = (key) =>
  new Promise((resolve, reject) => {
    get(`${api}/${key}`, { agent }, (response) => {
      resolve(response.resume().statusCode === 429 ? response.headers['retry-after'] * 1000 : 0);
    }).on('error', reject);
  });

await Promise.all(Array.from({ length: 200 }, (_, index) => call(`warm-up-${process.pid}-${index}`)));
const { work } = await import(`./throttlers/${contender.file}.mjs`);
const submit = await work({ ...terms, call }, contender);
process.on('message', (keys) => keys.forEach(submit));
process.on('disconnect', () => process.exit());
process.send('ready');
