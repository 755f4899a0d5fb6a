import { defineJob } from 'threadmill';

export const validate = defineJob({
  name: 'validate order',
  run: (order, job) => job.add(order.items.length > 0 ? 'process order' : 'reject order', order),
});

export const processOrder = defineJob({
  name: 'process order',
  run: (order, job) => job.add('confirm order', order),
});

const announce = (name, outcome) =>
  defineJob({ name, run: ({ id }) => console.log(`order ${id} ${outcome}`) });

export const confirm = announce('confirm order', 'confirmed');
export const reject = announce('reject order', 'rejected');
export const flagHighValue = announce('flag high value', 'flagged as high value');
export const flagBulk = announce('flag bulk', 'flagged as bulk');
