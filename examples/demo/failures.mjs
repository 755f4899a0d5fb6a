import { heading, paint } from './terminal.mjs';

const say = (colour, label, text) => console.log(`  ${paint(colour, label.padEnd(11))}${text}`);

/** Runs three jobs that go wrong, and reports what the mill did about each. */
export async function showFailures(mill) {
  const stopListening = mill.on('retrying', ({ attempts }) =>
    say('yellow', 'retrying', `attempt ${attempts.length} failed: ${attempts.at(-1).error.message}`),
  );

  heading('A job that fails once is retried');
  const upload = await mill.add('upload', { file: 'day-1.log.br' });
  say('green', 'completed', await upload.result());

  heading('A job that is stuck in a regular expression is stopped');
  await mill.run('validate', { title: `${'a'.repeat(60)}!` }).catch((error) => {
    if (error.code !== 'JOB_TIMEOUT') throw error;
    say('red', 'timed out', error.message);
    // The stack is best effort: a thread may be ended before it can be read.
    const [frame] = error.stack.match(/matchTitle .*/) ?? [];
    if (frame) say('dim', 'stuck at', frame.replace(/\(.*[\\/]/, '('));
  });
  const isValid = await mill.run('validate', { title: 'A plain title' });
  say('green', 'completed', `the next job returned ${isValid}`);

  heading('A job that keeps failing becomes a dead letter');
  const stopReporting = mill.on('dead', ({ name, attempts }) =>
    say('red', 'dead', `"${name}" failed ${attempts.length} times`),
  );
  await mill.add('parse', { json: '{"total": 12' });
  await mill.idle();
  for (const { id, data } of (await mill.deadLetters.list()).jobs) {
    say('dim', 'kept', `its errors, and its data: ${data.json}`);
    say('dim', 'to retry', `mill.deadLetters.retry('${id}')`);
  }

  stopListening();
  stopReporting();
}
