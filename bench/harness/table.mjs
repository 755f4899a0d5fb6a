const figureFormat = new Intl.NumberFormat('en-US', { maximumSignificantDigits: 3 });

/** One scenario's results as Markdown. A ratio above 1 is always better, whichever way the unit runs. */
export function formatTable(scenario, entries) {
  const { name, unit, better = 'higher', target } = scenario;
  const advantage = (value, other) => (better === 'higher' ? value / other : other / value);
  const results = entries.map(({ contender, values, failed }) => ({
    ...contender,
    failed,
    values,
    median: median(values),
  }));
  const rivals = results.filter((result) => target?.against?.includes(result.name) ?? result.role === 'peer');
  // With a rival missing, the best of the rest would flatter us.
  const [best] = rivals.some(({ failed }) => failed)
    ? []
    : rivals.sort((a, b) => advantage(b.median, a.median) - 1);

  const rows = results.map((result) => {
    if (result.failed) return [result.name, 'failed', '', '', ''];
    const ratio = best && advantage(result.median, best.median);
    return [
      result.name,
      figureFormat.format(result.median),
      [Math.min(...result.values), Math.max(...result.values)].map(figureFormat.format).join(' to '),
      Number.isFinite(ratio) ? `${ratio.toFixed(2)}x` : '',
      result.role === 'ours' ? verdict(target, result.median, ratio) : '',
    ];
  });
  const header = [
    'Contender',
    `${unit} (${better} is better)`,
    'Spread',
    best ? `Ratio to ${best.name}` : 'Ratio',
    'Target',
  ];
  return `### ${name}\n\n${markdownTable(header, rows)}`;
}

function verdict(target, value, ratio) {
  const outcome = (met) => (met ? 'met' : 'MISSED');
  if (target?.atMost !== undefined) return `at most ${target.atMost}: ${outcome(value <= target.atMost)}`;
  if (target?.ratio === undefined || ratio === undefined) return '';
  return `${target.ratio}x: ${outcome(ratio >= target.ratio)}`;
}

function median(values) {
  const sorted = values.toSorted((a, b) => a - b);
  const middle = (sorted.length - 1) / 2;
  return (sorted[Math.floor(middle)] + sorted[Math.ceil(middle)]) / 2;
}

function markdownTable(header, rows) {
  const widths = header.map((title, column) =>
    Math.max(title.length, ...rows.map((row) => row[column].length)),
  );
  const line = (cells) => `| ${cells.map((cell, column) => cell.padEnd(widths[column])).join(' | ')} |`;
  return [header, widths.map((width) => '-'.repeat(width)), ...rows].map(line).join('\n');
}
