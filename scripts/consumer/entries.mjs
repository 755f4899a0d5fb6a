// Every entry must load with no optional peer installed, and with no development dependency.
import { createRequire } from 'node:module';

const require = createRequire(import.meta.url);
const entries = Object.keys(require('threadmill/package.json').exports);
for (const entry of entries) require(entry.replace('.', 'threadmill'));
console.log(`All ${entries.length} entries load.`);
