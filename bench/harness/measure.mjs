// The process in which one contender runs one scenario, once.
const order = JSON.parse(process.argv[2]);
const suite = await import(order.suiteUrl);
const scenario = suite.scenarios.find(({ name }) => name === order.scenario);
const contender = suite.contenders.find(({ name }) => name === order.contender);

const figure = await scenario.measure(contender, order.context);
if (!Number.isFinite(figure)) throw new Error(`"${scenario.name}" measured ${figure}, not a number.`);

// Some peers keep handles open after they close.
process.send({ figure }, () => process.exit());
