import { describeMillOn } from './behaviour.ts';

describeMillOn('Redis');
