// Each reading adds one job for every rule that it matches.
import { createMill, defineJob } from 'threadmill';

const rules = [
  { rule: 'temperature > 30', job: 'cool down' },
  { rule: 'temperature < 10', job: 'heat up' },
  { rule: 'humidity > 80', job: 'dry the air' },
  { rule: 'humidity < 20', job: 'moisten the air' },
  { rule: 'temperature > 28 && humidity > 70', job: 'warn of heat stress' },
];

const jobs = rules.map(({ job: name }) =>
  defineJob({
    name,
    runIn: 'main',
    run: ({ temperature, humidity }) => console.log(`${temperature}/${humidity}: ${name}`),
  }),
);

const mill = await createMill({ jobs, rules });
await mill.emit({ temperature: 32, humidity: 75 });
await mill.emit({ temperature: 8, humidity: 45 });
await mill.emit({ temperature: 29, humidity: 85 });
await mill.close();
