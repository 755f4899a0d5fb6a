// Rules come from a file, are replaced while running, or travel with one event.
import { createMill, defineJob } from 'threadmill';

const jobs = ['cool down', 'call technician'].map((name) => defineJob({ name, runIn: 'main', run() {} }));

// With `watch`, saving the file is enough to reload it.
const mill = await createMill({ jobs, rules: { file: new URL('rules.yaml', import.meta.url), watch: true } });

async function report(title, options) {
  const { handles, errors } = await mill.emit({ temperature: 32 }, options);
  console.log(`${title}: ${handles.length} matched`);
  for (const { rule, job } of handles) console.log(`  ${rule} added "${job}"`);
  for (const { rule, error } of errors) console.log(`  ${rule} failed: ${error.message}`);
}

await report('rules.yaml');
await mill.rules.load(new URL('summer.yaml', import.meta.url));
await report('summer.yaml');
await report('its own rules', { rules: [{ rule: 'temperature === 32', job: 'call technician' }] });
await mill.close();
