import { describeDurableOn } from './suite.ts';

describeDurableOn('MongoDB');
