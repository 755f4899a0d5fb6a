/** A batch is no larger than its size, mixes nothing that must stay apart, and is stopped for no single job's sake. */
export function checkBatches(world) {
  const kindOf = ({ request: { definition, data }, job: { request } }) =>
    JSON.stringify([
      request.scope.name,
      request.queue,
      request.tenant,
      request.options.timeout,
      definition.name,
      definition.limits?.map(({ by }) => data[by]),
    ]);

  world.on('batch', (runs) => {
    const names = runs.map(({ job }) => job.name).join(', ');
    const [{ request }] = runs;
    if (runs.length > request.definition.batch.size)
      world.fail('batch', `The batch of ${names} is too large.`);
    if (new Set(runs.map(kindOf)).size > 1) world.fail('batch', `The batch of ${names} mixes kinds of job.`);
  });

  world.on('told', ({ request, job, claim, member, startedAt }) => {
    if (!request.definition.batch || member.state !== 'open' || member.process.trouble(0) > 0) return;
    const isOverdue = world.time >= startedAt + (job.request.options.timeout ?? 600_000) - 1;
    const isOrphan = request.addedBy?.final === 'cancelled';
    const isUnwanted = isOrphan || job.cancelAsked || job.request.withdrawn || job.final || claim?.ending;
    // A `map` that ends early cancels the rest, and stops them before any store or event shows that.
    if (!isOverdue && !isUnwanted && !request.mapped && claim)
      world.fail('batch', `${member.name} stopped the batch of ${job.name}, which is still wanted.`);
  });
}
