import { casesFor, memory } from 'threadmill/testing';
import { test } from 'vitest';

for (const { name, run } of casesFor(memory())) test(name, () => run(memory));
