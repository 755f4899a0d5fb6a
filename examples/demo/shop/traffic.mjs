const PARTNERS = ['acme', 'acme', 'globex', 'initech'];
const TICK = 100;

const pick = (choices) => choices[Math.floor(Math.random() * choices.length)];
const rarely = (odd, usual) => (Math.random() < 0.01 ? odd : usual);

function placeOrder(mill, order) {
  const to = `customer${order}@example.${rarely('invalid', 'com')}`;
  const jobs = [
    mill.add('deliver-webhook', { partner: pick(PARTNERS), event: 'order.created', order }),
    mill.add('resize-image', { path: `uploads/${order}.${rarely('heic', 'jpg')}` }),
    mill.add('send-email', { to, template: 'confirmation' }, { priority: 1 }),
  ];
  if (order % 3 === 0) jobs.push(mill.add('charge-card', { order, cents: 499 + (order % 90) * 100 }));
  if (order % 8 === 0) jobs.push(mill.add('send-email', { to, template: 'review' }, { delay: '45s' }));
  return Promise.all(jobs);
}

/** More than the mail limit lets through at once, so a backlog builds up and drains. */
const sendNewsletter = (mill) =>
  mill.addMany(
    'send-email',
    Array.from({ length: 900 }, (_, n) => ({
      to: `reader${n}@example.${rarely('invalid', 'com')}`,
      template: 'newsletter',
    })),
  );

/** Places orders in waves, and sends a newsletter every minute. Returns a function that stops it. */
export function startTraffic(mill) {
  let ticks = 0;
  let order = 48_000;
  const timer = setInterval(async () => {
    if (ticks++ % 600 === 0) await sendNewsletter(mill);
    const orders = Math.floor(1.2 + 0.7 * Math.sin(ticks / 60) + Math.random());
    await Promise.all(Array.from({ length: orders }, () => placeOrder(mill, order++)));
  }, TICK);
  return () => clearInterval(timer);
}
