// After three tries a job is a dead letter, which can be inspected and retried.
import { createMill } from 'threadmill';

let bankIsUp = false;

const mill = await createMill();
mill.on('retrying', ({ attempts, error }) => console.log(`try ${attempts.length} failed: ${error.message}`));
mill.on('dead', ({ attempts }) => console.log(`dead after ${attempts.length} tries`));

const charge = mill.register({
  name: 'charge card',
  runIn: 'main',
  attempts: 3,
  backoff: '100ms',
  run({ amount }) {
    if (!bankIsUp) throw new Error('the bank is down');
    return `charged ${amount}`;
  },
});

await charge.add({ amount: 25 });
await mill.idle();

const [letter] = (await mill.deadLetters.list()).jobs;
console.log(`"${letter.name}" with ${JSON.stringify(letter.data)}: ${letter.error.message}`);

bankIsUp = true;
await mill.deadLetters.retry(letter.id);
console.log(await mill.result(letter.id));
await mill.close();
