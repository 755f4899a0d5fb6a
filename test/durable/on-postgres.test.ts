import { describeDurableOn } from './suite.ts';

describeDurableOn('PostgreSQL');
