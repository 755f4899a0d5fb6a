import { describeDurableOn } from './suite.ts';

describeDurableOn('Redis');
