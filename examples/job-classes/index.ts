// A job is a class, and a config file names the connections.
import { createMill } from 'threadmill';
import SendWelcomeMail from './jobs/send-welcome-mail.js';
import config from './threadmill.config.js';

const mill = await createMill(config);
mill.on('dead', ({ name }) => console.log(`${name} left a dead letter`));

await SendWelcomeMail.onConnection('shared')
  .onQueue('mail')
  .dispatch({ name: 'Ada', email: 'ada@example.com' });
// The chain's settings belonged to that one call.
await SendWelcomeMail.dispatch({ name: 'Bo', email: 'bo@example.com' });
await SendWelcomeMail.dispatch({ name: 'Cy' });

await mill.idle();
await mill.close();
