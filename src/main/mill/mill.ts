import { OPEN_MILLS } from '../../shared/open-mills.js';
import { NO_PLUGINS } from '../../shared/plugins/plugins.js';
import { Admission } from '../admission/admission.js';
import { atomicPart } from '../atomic/part.js';
import { brokersPart } from '../brokers/part.js';
import { buffersPart } from '../buffers/part.js';
import { Catalogs } from '../catalog/catalogs.js';
import type { Driver } from '../drivers/driver.js';
import { importWithoutDeadlock } from '../executors/threads/import-cycle.js';
import type { Workers } from '../executors/threads/workers.js';
import { jobsPart } from '../jobs/part.js';
import { keyValuePart } from '../key-value/part.js';
import { limitsPart } from '../limits/part.js';
import { monitoringPart } from '../monitoring/part.js';
import type { Part } from '../part.js';
import { loadPlugins } from '../plugins/load.js';
import { queuesPart } from '../queues/part.js';
import { type Changes, changesOf } from '../records/changes.js';
import { deadLettersPart } from '../records/dead-letters.js';
import { recordsPart } from '../records/part.js';
import { findJobs } from '../registry/job-sources.js';
import { Registry } from '../registry/registry.js';
import { rulesPart } from '../rules/part.js';
import { Runtime } from '../runtime/runtime.js';
import { JobCalls } from '../scheduler/job-calls.js';
import { Scheduler } from '../scheduler/scheduler.js';
import { schedulesPart } from '../schedules/part.js';
import { servicesPart } from '../services/part.js';
import { stepsPart } from '../steps/part.js';
import { Connection } from '../store/connection.js';
import { connectionIn } from '../store/job-store.js';
import { driverFor } from '../store/open-driver.js';
import type { Mill } from './api.js';
import { type CloseOptions, Closing } from './closing.js';
import { INTERNALS, type MillInternals } from './internals.js';
import { type Settings, toSettings } from './options.js';
import { strictMill } from './strict-mill.js';

/**
 * Wires a mill together. `user` is the file that asked for it, and `base` the folder of relative paths.
 * `early` has started a thread for it.
 */
export async function openMill(
  options: unknown,
  { base, user }: { base: string; user: string | undefined },
  early: Workers | undefined,
): Promise<Mill> {
  const given = toSettings(options, base);
  const wanted = connectionsOf(given);
  const hasStore = wanted.some(([, to]) =>
    typeof to === 'string' ? to !== 'memory' && to !== 'sync' : to.traits.durable,
  );
  const loaded = given.plugins && (await loadPlugins(given.plugins, { base, user }, hasStore));
  const plugins = loaded?.plugins ?? NO_PLUGINS;
  const settings = { ...given, types: plugins.types };
  const runtime = new Runtime(settings.logger, plugins);
  const { events, background, keepAlive } = runtime;
  const registry = new Registry(settings.work !== false && wanted.some(([, to]) => to !== 'sync'), loaded);
  const calls = new JobCalls(runtime.nodeId, plugins);
  const scheduler = new Scheduler(settings, registry, events, background, keepAlive, calls, early);
  const connections: Connection[] = [];
  const catalogs = new Catalogs(settings, registry);
  const admission = new Admission(settings, runtime, registry, connections, catalogs);
  const parts: Part<unknown>[] = [];
  const closing = new Closing({ runtime, registry, scheduler, connections, settings }, parts);
  const close = (options?: CloseOptions) => closing.close(options);

  function plug<Api>(part: Part<Api>): Api {
    parts.push(part);
    calls.offer(part.calls ?? {});
    return part.api;
  }

  function assemble(): { mill: Mill; changes: Changes } {
    const connection = connectionIn(connections);
    plug(brokersPart({ settings, log: events.log, registry, connections, close }));
    plug(servicesPart(settings.services));
    const schedules = schedulesPart({
      runtime,
      registry,
      catalogs,
      admission,
      scheduler,
      connection,
      settings,
    });
    const changes = changesOf({ runtime, beforeRemoval: schedules.beforeRemoval });
    const records = { runtime, registry, catalogs, connections, changes, settings };
    const limits = { runtime, registry, scheduler, connections, catalogs, settings };
    const monitoring = monitoringPart(limits, { admission, calls });
    plug(schedules);
    plug({ api: undefined, close: () => catalogs.close() });
    const mill = strictMill({
      ...plug(jobsPart({ runtime, registry, admission, scheduler, connections }, schedules.api)),
      ...plug(recordsPart(records)),
      ...plug(stepsPart({ runtime, admission, calls, connections, scheduler })),
      ...plug(deadLettersPart(records)),
      ...plug(queuesPart({ runtime, scheduler, connections })),
      ...plug(keyValuePart(runtime, connection)),
      ...plug(atomicPart({ runtime, admission, scheduler, connection, settings })),
      ...plug(limitsPart(limits, monitoring.listLimits)),
      ...plug(monitoring),
      ...plug(rulesPart({ runtime, admission, connections, base }, settings.rules)),
      ...plug(buffersPart(runtime, connection, base)),
      ...schedules.api,
      on: (event, listener) => events.on(event, listener),
      close,
      [Symbol.asyncDispose]: async () => void (await close()),
    });
    return { mill, changes };
  }

  async function start(): Promise<void> {
    const load = (file: string) => importWithoutDeadlock(file, scheduler.pools.isolateSettings());
    for (const { definition, file } of await findJobs(settings.jobs, { base, user }, load)) {
      registry.add(definition, file);
    }
    const opening = [
      ...connections.map((connection) => connection.open(() => catalogs.of(connection).open())),
      scheduler.pools.open(registry.all, true),
    ];
    // All are waited for, so that none opens after a failure has closed the rest.
    await Promise.allSettled(opening);
    await Promise.all(opening);
    for (const part of parts) await part.start?.();
    for (const connection of connections) if (connection.worked) scheduler.consumerOf(connection).start();
    const [, ...beginnings] = await Promise.all([
      catalogs.publish(),
      ...connections.map((connection) => connection.start()),
    ]);
    // Nothing is waited for after this, so the caller has added its listeners before any job runs.
    for (const begin of beginnings) begin();
  }

  keepAlive.hold();
  try {
    for (const [name, to] of wanted) {
      const connection = new Connection(
        name,
        await driverFor(to, settings),
        to === 'sync',
        settings,
        runtime,
      );
      scheduler.consume(connection);
      catalogs.add(connection);
      connections.push(connection);
    }
    for (const name of settings.workOn ?? []) connectionIn(connections, name);
    const { mill, changes } = assemble();
    const internals: MillInternals = {
      runtime,
      registry,
      admission,
      scheduler,
      connections,
      catalogs,
      changes,
      work: settings.work,
    };
    Object.defineProperty(mill, INTERNALS, { value: internals });
    plug({
      api: undefined,
      start: () => void OPEN_MILLS.add(mill),
      close: () => void OPEN_MILLS.delete(mill),
    });
    await start();
    keepAlive.release();
    return mill;
  } catch (error) {
    settings.onClose = undefined;
    await close({ timeout: 0 });
    throw error;
  }
}

/** The connections by name, the default one first. */
function connectionsOf({ connection, connections }: Settings): [name: string, to: string | Driver][] {
  const given = connection ?? (connections.has('default') ? 'default' : 'memory');
  const named = typeof given === 'string' ? connections.get(given) : undefined;
  const name =
    named && typeof given === 'string' ? given : connections.has('default') ? 'unnamed' : 'default';
  return [[name, named ?? given], ...[...connections].filter(([other]) => other !== name)];
}
