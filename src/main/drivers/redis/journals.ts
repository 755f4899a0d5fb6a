import type { JournalEntry, JournalQuery, Journals, JournalWrite, Post, Posted } from '../journal.js';
import type { Senders } from '../senders.js';
import type { RedisConnection } from './connection.js';
import { positionText } from './record.js';
import { makingRoom } from './room.js';
import { finite, repeatable, script } from './script.js';

/** A full server takes these, as it takes results: the jobs must go on for it to drain. */
const WRITE = repeatable(
  script(
    'changes',
    `
  local ids, lost, resets, dropped, argument = request.ids, {}, {}, {}, 1
  local held = readMany('HMGET', leases, ids)
  loadJournals(ids)

  for at, each in ipairs(request.writes) do
    local id = ids[at]
    if held[at] and string.match(held[at], '^%Z*') == each.token then
      local journal = changeJournal(id, each.position)
      for offset, number in ipairs(each.numbers) do
        local field, text = itemPrefix(journal, 'e', number), ARGV[argument + offset]
        if number > journal.highest or call('HEXISTS', journalTexts, field) == 0 then
          write('HSET', journalTexts, field, text)
          write('ZADD', journalIndex, '0', format('%s%d', field, #text))
          journal.highest, journal.bytes = math.max(journal.highest, number), journal.bytes + itemBytes(#text)
        end
      end
      journal.taken = math.max(journal.taken, each.taken)
      if each.resetsAttempts or each.resetsLost then resets[#resets + 1] = at end
      each.journal = journal
    else
      lost[#lost + 1] = id
    end
    argument = argument + #each.numbers
  end

  -- All are looked up before any is deleted, which keeps the writes to each key in one command.
  for _, each in ipairs(request.writes) do
    if each.journal and each.drop then
      for _, number in ipairs(each.drop) do
        local member = firstOf(journalIndex, itemPrefix(each.journal, 'e', number))
        if member then dropped[#dropped + 1] = { member, each.journal } end
      end
    end
  end
  for _, each in ipairs(dropped) do
    local member, journal = each[1], each[2]
    local field, size = readItem(member)
    write('HDEL', journalTexts, field)
    write('ZREM', journalIndex, member)
    journal.bytes = journal.bytes - itemBytes(size)
  end

  for _, at in ipairs(resets) do
    local job, each = load(ids[at]), request.writes[at]
    if each.resetsAttempts then job.attempts = '0' end
    if each.resetsLost then job.lost = '0' end
    save(job)
  end
  saveJournals()
  return lost`,
  ),
);

const POST = script(
  'grows',
  `
  local ids, found, answers = request.ids, {}, {}
  for _, job in ipairs(loadAll(ids)) do found[job.id] = job end
  loadJournals(ids)

  local function post(job, key, text)
    if not job then return 'unknown' end
    local journal, field = journalOf[job.id], job.position .. ' ' .. key
    if journal and call('HEXISTS', journalTexts, field) == 1 then return 'posted' end
    if SHELVES[job.state] then return 'finished' end
    if (journal and journal.events - journal.taken or 0) >= (request.most or math.huge) then return 'full' end
    journal = changeJournal(job.id, job.position)
    journal.events, journal.bytes = journal.events + 1, journal.bytes + itemBytes(#text)
    write('HSET', journalTexts, field, text)
    write('ZADD', journalIndex, '0', itemPrefix(journal, 'v', journal.events) .. #text .. ' ' .. key)
    return 'posted'
  end

  for at, id in ipairs(ids) do answers[at] = post(found[id], request.keys[at], ARGV[at + 1]) end
  saveJournals()
  return answers`,
);

const READ = script(
  'reads',
  `
  local pages, most = {}, math.max(request.bytes or math.huge, 1)
  loadJournals(request.ids)

  local function pageOf(journal, afterEntry, afterEvent)
    local bytes, more = 0, 0
    local function itemsOf(kind, after, last)
      local numbers, fields = {}, {}
      if after < last and more == 0 then
        local range = { prefix = journal.position .. kind, member = itemPrefix(journal, kind, after) .. LAST }
        for member in merge(journalIndex, { range }, 0, 32) do
          if bytes >= most then
            more = 1
            break
          end
          local field, size, number = readItem(member)
          numbers[#numbers + 1], fields[#fields + 1], bytes = number, field, bytes + size
        end
      end
      return { numbers, readMany('HMGET', journalTexts, fields) }
    end
    local entries = itemsOf('e', afterEntry, journal.highest)
    local events = itemsOf('v', afterEvent, journal.events)
    return { entries, events, more, journal.ended }
  end

  for at, id in ipairs(request.ids) do
    pages[at] = journalOf[id] and pageOf(journalOf[id], request.afterEntries[at], request.afterEvents[at]) or false
  end
  return pages`,
);

type Items = [numbers: string[], texts: string[]];
type Page = [entries: Items, events: Items, more: number, ended: number];

const decodeItems = ([numbers, texts]: Items): JournalEntry[] =>
  texts.map((text, at) => ({ number: Number(numbers[at]), text }));

export class RedisJournals implements Journals {
  constructor(
    private readonly redis: RedisConnection,
    private readonly senders: Senders,
  ) {}

  write(writes: readonly JournalWrite[]): Promise<string[]> {
    const request = {
      ids: writes.map(({ job }) => job.id),
      writes: writes.map(({ job, entries, drop, taken, resetsAttempts, resetsLost }) => ({
        token: job.token,
        position: positionText(job.position),
        numbers: entries.map(({ number }) => number),
        drop: drop.length > 0 ? [...new Set(drop)] : undefined,
        taken,
        resetsAttempts: resetsAttempts || undefined,
        resetsLost: resetsLost || undefined,
      })),
    };
    const texts = writes.flatMap(({ entries }) => entries.map(({ text }) => text));
    return this.redis.run(WRITE, request, texts);
  }

  post(posts: readonly Post[], most: number): Promise<Posted[]> {
    const request = { ids: posts.map(({ id }) => id), keys: posts.map(({ key }) => key), most: finite(most) };
    const texts = posts.map(({ text }) => text);
    return this.senders.send((receipt) =>
      makingRoom(this.redis, () => this.redis.run<Posted[]>(POST, { ...request, receipt }, texts)),
    );
  }

  async read(queries: readonly JournalQuery[], bytes: number) {
    const pages = await this.redis.run<(Page | null)[]>(READ, {
      ids: queries.map(({ id }) => id),
      afterEntries: queries.map(({ afterEntry }) => afterEntry),
      afterEvents: queries.map(({ afterEvent }) => afterEvent),
      bytes: finite(bytes),
    });
    return pages.map((page) => {
      if (!page) return undefined;
      const [entries, events, more, ended] = page;
      return {
        entries: decodeItems(entries),
        events: decodeItems(events),
        more: Number(more) === 1,
        ended: Number(ended),
      };
    });
  }
}
