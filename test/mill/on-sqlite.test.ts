import { describeMillOn } from './behaviour.ts';

describeMillOn('SQLite');
