import { describeMillOn } from './behaviour.ts';

describeMillOn('MongoDB');
