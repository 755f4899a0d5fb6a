import { describeDurableOn } from './suite.ts';

describeDurableOn('SQLite');
