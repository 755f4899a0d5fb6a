import { setTimeout as sleep } from 'node:timers/promises';
import Bottleneck from 'bottleneck';

const reservoirOf = (max, per) => ({
  reservoir: max,
  reservoirRefreshAmount: max,
  reservoirRefreshInterval: per,
});

/** Each key is always sent to the same process, which spares it the trips to Redis. */
export async function work({ max, per, margin, call }, { spaced }) {
  const group = new Bottleneck.Group(
    spaced ? { minTime: (per + margin) / max } : reservoirOf(max, per + margin),
  );
  return async function submit(key) {
    const wait = await group.key(String(key)).schedule(call, key);
    if (wait) await sleep(wait).then(() => submit(key));
  };
}

export async function admitter({ max, per }) {
  const limiter = new Bottleneck(reservoirOf(max, per));
  return (value) => limiter.schedule(async () => value * 2);
}
