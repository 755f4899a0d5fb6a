import type { Park, Receipt, Refusal, Settlement } from '../driver.js';
import { storedEvents } from '../journal.js';
import { isFinal } from '../stored-job.js';
import type { RedisConnection } from './connection.js';
import { encodeRecord, orderKeyOf, positionText, shelfSize } from './record.js';
import { finite, script } from './script.js';

/** Neighbours that end alike, so that the script need not take their records apart. */
interface Run extends Pick<Settlement, 'state' | 'delay' | 'discard'> {
  readonly token: string;
  readonly queue: string;
  readonly name: string;
  readonly key: string;
  readonly parent: string;
  /** They have an `expiresAt`, as far as the worker knows. */
  readonly expires: boolean;
  /** Only for `waiting`: where they join the backlog. */
  readonly group?: string;
  readonly priority?: string;
  readonly tenant?: string;
  count: number;
}

const SETTLE = script(
  'changes',
  `
  local ids, positions, tenants, orderKeys = request.ids, request.positions, request.tenants, request.orderKeys
  local held = readMany('HMGET', leases, ids)
  local refusals, known, freed, last = {}, {}, {}, 0
  local endedOf, discarded = {}, {}
  loadJournals(ids)

  -- All leave before any enters, which keeps the writes to each key in one command.
  for _, run in ipairs(request.runs) do
    local inIndex = indexPrefix(run, 'waiting')
    -- No two leased jobs share a name and a key, so a run with a key is one job.
    run.hasNext = run.key ~= '' and call('HEXISTS', nextData, ids[last + 1]) == 1
    run.staysIndexed = run.state == 'waiting' and not run.hasNext and not run.expires
    local reruns = run.hasNext and (SHELVES[run.state] or run.state == 'delayed') and run.state ~= 'cancelled'
    local accepted, claimed, running = {}, 0, 0
    for at = last + 1, last + run.count do
      local id, text = ids[at], held[at]
      if text and not known[text] then known[text] = readLease(text) end
      local lease = known[text]
      if not lease or lease.token ~= run.token then
        refusals[#refusals + 1] = { id, 'lost' }
      elseif reruns then
        refusals[#refusals + 1] = { id, 'rerun' }
      else
        if lease.state == 'claimed' then claimed = claimed + 1 else running = running + 1 end
        accepted[claimed + running] = at
        write('HDEL', leases, id)
        if not run.staysIndexed then
          local member = inIndex .. positions[at] .. id
          write('ZREM', index, member)
          if tenants and tenants[at] ~= '' then write('ZREM', tenantIndex, tenantPrefix(tenants[at], 'waiting') .. member) end
        end
      end
    end
    tally(counts, 'claimed', run.queue, -claimed)
    tally(counts, 'running', run.queue, -running)
    run.accepted, last = accepted, last + run.count
  end

  -- The worker's record, with what a debounced duplicate, a report or a journal's write has changed since the claim.
  local function settled(run, at)
    local job = decode(ids[at], ARGV[at + 1])
    if run.hasNext then
      local stored = load(job.id)
      job.dueAt = stored.dueAt
      if run.expires then job.expiresAt = stored.expiresAt end
    end
    if known[held[at]].state == 'running' then job.expiresAt = '0' end
    if job.lost ~= '0' and journalOf[job.id] then job.lost = load(job.id).lost end
    return job
  end

  local function finish(run, shelf)
    local inIndex, count, bytes = indexPrefix(run, run.state), #run.accepted, 0
    for _, at in ipairs(run.accepted) do
      local id = ids[at]
      local journal = journalOf[id]
      if journal then releaseChildren(journal) end
      if run.discard then
        erase(id, positions[at], run.parent)
        if journal then discarded[#discarded + 1] = id end
      else
        local member, size = inIndex .. positions[at] .. id, request.sizes[at]
        local job = (run.expires or journal) and settled(run, at)
        if journal then
          size = size + journal.bytes
          job.size = size
        end
        write('HSET', jobs, id, job and encode(job) or ARGV[at + 1])
        write('ZADD', index, '0', member)
        if tenants and tenants[at] ~= '' then write('ZADD', tenantIndex, '0', tenantPrefix(tenants[at], run.state) .. member) end
        write('ZADD', SHELF_KEYS[shelf], request.finished[at], id)
        bytes = bytes + size
      end
      if run.key ~= '' then freeKey({ id = id, name = run.name, key = run.key }) end
      if orderKeys and orderKeys[at] ~= '' then freed[#freed + 1] = orderKeys[at] end
    end
    if not run.discard then shelve(shelf, count, bytes) end
    if not run.discard or shelf == 'history' then tally(counts, run.state, run.queue, count) end
    if shelf == 'dead' then tally(counts, 'died', run.queue, count) end
    if run.parent ~= '' and count > 0 then
      countDown(run.parent, count)
      endedOf[run.parent] = (endedOf[run.parent] or 0) + count
    end
  end

  -- A leased job is in the index as waiting already.
  local function handBack(run)
    local inBacklog = backlogPrefix(run)
    for _, at in ipairs(run.accepted) do
      write('HSET', jobs, ids[at], journalOf[ids[at]] and encode(settled(run, at)) or ARGV[at + 1])
      write('ZADD', backlog, '0', inBacklog .. positions[at] .. ids[at])
    end
    tally(counts, 'waiting', run.queue, #run.accepted)
  end

  for _, run in ipairs(request.runs) do
    if SHELVES[run.state] then
      finish(run, SHELVES[run.state])
    elseif run.staysIndexed then
      handBack(run)
    else
      for _, at in ipairs(run.accepted) do
        local job = settled(run, at)
        if run.state ~= 'waiting' then job.dueAt = format('%.0f', math.max(job.dueAt, fromNow(run.delay))) end
        if run.state == 'delayed' then
          local journal, wake = changeJournal(job.id, job.position), request.wakes[at]
          journal.wakeEvents, journal.wakeChildren = wake.events, wake.children
        end
        requeue(job, run.state)
      end
    end
  end

  countEnded(endedOf)
  saveJournals()
  deleteJournals(discarded)
  passOrderKeys(freed)
  for _, each in ipairs(request.parks) do park(each.prefix, each.duration) end
  return refusals`,
);

/** `''` for a dead letter that holds on to its order key. */
const freedOrderKey = ({ job, state, discard }: Settlement): string =>
  state === 'dead' && job.hold && !discard ? '' : orderKeyOf(job);

const finiteWake = ({ wake }: Settlement) =>
  wake ? { events: storedEvents(wake), children: finite(wake.children) } : {};

const continues = (run: Run, { job, state, delay, discard, group }: Settlement, expires: boolean): boolean =>
  run.expires === expires &&
  run.token === job.token &&
  run.name === job.name &&
  run.key === job.key &&
  run.parent === job.parent &&
  run.state === state &&
  run.delay === delay &&
  run.discard === discard &&
  (state !== 'waiting' || (run.group === group && Number(run.priority) === job.priority));

export async function settle(
  redis: RedisConnection,
  settlements: readonly Settlement[],
  parks: readonly Park[],
  receipt: Receipt,
): Promise<Refusal[]> {
  const request = {
    receipt,
    runs: [] as Run[],
    ids: [] as string[],
    positions: [] as string[],
    finished: [] as string[],
    sizes: [] as number[],
    tenants: settlements.some(({ job }) => job.tenant) ? settlements.map(({ job }) => job.tenant) : undefined,
    orderKeys: settlements.some(({ job }) => job.ordered) ? settlements.map(freedOrderKey) : undefined,
    wakes: settlements.some(({ state }) => state === 'delayed') ? settlements.map(finiteWake) : undefined,
    parks: parks.map(({ queue, group, duration }) => ({ prefix: `${queue}\0${group}\0`, duration })),
  };
  const records: string[] = [];
  const keepsAny = settlements.some(({ state, discard }) => !discard || !isFinal(state));
  const shelvesAny = settlements.some(({ state, discard }) => !discard && isFinal(state));
  for (const settlement of settlements) {
    const { job, state, delay, discard } = settlement;
    const run = request.runs.at(-1);
    const expiresAt = settlement.started ? 0 : job.expiresAt;
    const expires = expiresAt !== 0;
    if (run && continues(run, settlement, expires)) {
      run.count++;
    } else {
      const { token, queue, name, key, parent, tenant } = job;
      const place = state === 'waiting' && {
        group: settlement.group,
        priority: String(job.priority),
        tenant,
      };
      request.runs.push({
        token,
        queue,
        name,
        key,
        parent,
        state,
        delay,
        discard,
        expires,
        ...place,
        count: 1,
      });
    }
    const position = positionText(job.position);
    request.ids.push(job.id);
    request.positions.push(position);
    if (!keepsAny) continue;
    const size = isFinal(state) ? shelfSize(settlement) : 0;
    if (shelvesAny) {
      request.finished.push(String(settlement.finishedAt));
      request.sizes.push(size);
    }
    records.push(position + encodeRecord(job, settlement, size, expiresAt));
  }
  const refusals = await redis.run<[string, Refusal['reason']][]>(SETTLE, request, records);
  return refusals.map(([id, reason]) => ({ id, reason }));
}
