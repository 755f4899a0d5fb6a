/** Groups items by a key. A key that none has gives an empty list. */
function indexOf(items, keyOf) {
  const groups = new Map();
  for (const item of items) groups.get(keyOf(item))?.push(item) ?? groups.set(keyOf(item), [item]);
  return (key) => groups.get(key) ?? [];
}

const stepOf = ({ id, name }) => `${id} ${name}`;
const idsOf = (entries) => [...new Set(entries.map(({ id }) => id))];

/** The steps of the runs. A worker whose lease was taken back may yet begin a step that its successor has stored. */
function auditResults(entriesOf, claimsOf) {
  const sightingsOf = indexOf(entriesOf('saw'), stepOf);
  const writesOf = indexOf(entriesOf('writing'), ({ id, value }) => `${id} ${value}`);
  const wasKnown = (step) => {
    const own = claimsOf(step.id).filter(
      ({ seat, answered }) => seat === step.seat && answered <= step.began,
    );
    const asked = Math.max(...own.map((claim) => claim.asked));
    return sightingsOf(stepOf(step)).some(({ at }) => at < asked);
  };
  const isSuperseded = ({ id, token, at }) => {
    const own = claimsOf(id).find((claim) => claim.token === token);
    return claimsOf(id).some(({ asked, answered }) => asked > own.answered && answered < at);
  };
  const cameTooLate = ({ id, value }) => {
    const writes = writesOf(`${id} ${value}`);
    return writes.length > 0 && writes.every(isSuperseded);
  };
  return {
    steps: new Set(entriesOf('saw').map(stepOf)).size,
    lateWrites: entriesOf('writing').filter(isSuperseded).length,
    rerun: idsOf(entriesOf('ran').filter(wasKnown)),
    changed: idsOf(entriesOf('saw').filter((step) => step.value !== sightingsOf(stepOf(step))[0].value)),
    unfenced: idsOf(entriesOf('saw').filter(cameTooLate)),
  };
}

/** An event that was not acknowledged may be taken or not. */
function auditEvents(entriesOf) {
  const sentTo = indexOf(entriesOf('sent'), ({ id }) => id);
  const isAmiss = ({ id, numbers }) =>
    numbers.some((number, index) => number <= numbers[index - 1]) ||
    sentTo(id).some(({ number }) => !numbers.includes(number));
  return { events: entriesOf('sent').length, misread: idsOf(entriesOf('took').filter(isAmiss)) };
}

function auditChildren(entriesOf, flows) {
  const children = flows.filter(({ data }) => data.label);
  const labelled = indexOf(children, ({ data }) => data.label);
  const isWrong = ({ label, result }) => !labelled(label).some((child) => !result || child.result === result);
  return {
    children: children.length,
    doubled: idsOf(children.filter(({ data }) => labelled(data.label).length > 1)),
    mistaken: entriesOf('child').flatMap((child) => (isWrong(child) ? child.label : [])),
  };
}

function auditEnds(entriesOf, flows, records, isWornOut) {
  const rootOf = (flow) => (flow.parent ? rootOf({ id: flow.parent, ...records.get(flow.parent) }) : flow);
  const inState = (...states) => flows.filter(({ state }) => states.includes(state));
  const unfinished = inState('waiting', 'delayed', 'running');
  const isOrphan = (flow) => rootOf(flow).state === 'cancelled';
  // These were never acknowledged, and turned up as the workers closed.
  const late = new Set(idsOf(entriesOf('late')));
  // A child that is given up takes its parent with it.
  const excused = new Set(flows.filter(({ id }) => isWornOut(id)).map((flow) => rootOf(flow).id));
  return {
    flows: entriesOf('flow').length,
    cancelled: entriesOf('cancelled').length,
    unwoken: idsOf(unfinished.filter((flow) => !isOrphan(flow) && !late.has(rootOf(flow).id))),
    orphaned: idsOf(unfinished.filter(isOrphan)),
    misended: idsOf([
      ...entriesOf('flow').filter(({ id }) => !records.has(id)),
      ...entriesOf('cancelled').filter(({ id }) => records.get(id)?.state !== 'cancelled'),
      ...inState('cancelled').filter((flow) => !rootOf(flow).data.isDoomed),
      ...inState('dead').filter((flow) => !excused.has(rootOf(flow).id)),
    ]),
  };
}

/** What the lists that `auditSteps` gives are of. */
export const STEP_FAULTS = {
  rerun: 'Stored steps run again',
  changed: 'Steps with two results',
  unfenced: 'Steps stored without the lease',
  misread: 'Events lost, doubled or out of order',
  doubled: 'Children added twice',
  mistaken: 'Children missing, or with another result',
  unwoken: 'Jobs left suspended',
  orphaned: 'Children that outlived a cancelled parent',
  misended: 'Jobs with steps lost, dead or wrongly cancelled',
};

/** Holds the records of the jobs with steps against the ledger. */
export function auditSteps(entries, records, { claimsOf, isWornOut }) {
  const entriesOf = indexOf(entries, ({ kind }) => kind);
  const flows = [...records].flatMap(([id, record]) => (record.data?.parts ? { id, ...record } : []));
  return {
    ...auditResults(entriesOf, claimsOf),
    ...auditEvents(entriesOf),
    ...auditChildren(entriesOf, flows),
    ...auditEnds(entriesOf, flows, records, isWornOut),
  };
}
