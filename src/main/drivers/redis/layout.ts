/** The version of the stored layout. */
export const FORMAT = 2;

/**
 * Every key there is, each stored as `{prefix}:name`. The set is fixed, so every script can declare those it
 * uses, and the braces put them in one slot of a cluster.
 *
 * An *ordered* set has equal scores and sorts by its members' text, so one key holds many ranges. `·` is NUL,
 * which no name can hold. A *place* is a position of 16 digits followed by the job's id, and a *rank* is 20
 * digits that rise as priority falls.
 *
 * The head of a tenant's line has 16 zeros and `tenant·` before its position. So the heads of one rank begin with
 * those of the tenants, in the order of their turns. Its position may be lower than that of the line's first job.
 *
 * The *items* of a journal are its entries and events, and their numbers have 16 digits. Its *header* is these, with
 * spaces between: the job's position, the bytes that its items count for, its highest entry so far, its number of
 * events, `taken`, `ended`, the two counts of its `Wake` if they are finite, and 1 if it spares children.
 */
export const KEYS = [
  'meta', //         hash     format, counters, the size of each shelf, and how far a trim has got with spared children
  'counts', //       hash     state:queue → number
  'jobs', //         hash     id → record
  'data', //         hash     id → JSON
  'nextData', //     hash     id → JSON
  'leases', //       hash     id → token·expiry·startedAt. The record of a leased job still says `waiting`
  'holders', //      hash     name·key → id
  'bursts', //       hash     id of a debounced job → the end of its burst
  'awaited', //      hash     id of a blocked parent → its unfinished children
  'orderHolders', // hash     queue·ordered· → id
  'orderBacklog', // ordered  queue·ordered·place, of the jobs that are blocked behind a holder
  'index', //        ordered  state·queue·name·place
  'tenantIndex', //  ordered  `u` (unfinished) or `f` (final), tenant·, and the job's member of `index`
  'children', //     ordered  parent·place
  'backlog', //      ordered  queue·group·name·rank place, of jobs that can be claimed. Such a range is a *line*
  'heads', //        ordered  queue·name·rank position group, of the first job of each line that is not parked
  'lines', //        hash     queue·group·name· → its member of `heads`
  'parks', //        sorted   queue·group· by the end of its park
  'due', //          sorted   id by due time
  'expiries', //     sorted   id by `expiresAt`, of unfinished jobs that are not leased
  'history', //      sorted   id by finishing time. This and `dead` are the *shelves*
  'dead', //         sorted   id by finishing time
  'spared', //       set      unfinished parents, some of whose children were taken off the shelves. One with a
  //                          journal notes that in its header, and is here only once it is final
  'journals', //     hash     id → header
  'journalIndex', // ordered  position `e` number size, of an entry; position `v` number size, a space and key, of an event
  'journalTexts', // hash     position `e` number, or position, a space and key → text
  'journalTrash', // list     the positions of deleted jobs whose items are still to be freed
  'cells', //        hash     key → value
  'cellKeys', //     ordered  key
  'cellExpiry', //   sorted   key by expiry
  'receipts', //     sorted   recent swaps by expiry
  'stamps', //       sorted   the times, in microseconds, of the first write and the latest ones
] as const;

/** These are stored with a `2` after their names. See migration.ts. */
export const RENAMED: readonly string[] = ['jobs', 'leases', 'parks', 'cells'];

export const storedName = (key: string): string => (RENAMED.includes(key) ? `${key}2` : key);

export const POSITION_DIGITS = 16;
