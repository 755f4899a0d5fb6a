import { describeMillOn } from './behaviour.ts';

describeMillOn('PostgreSQL');
