import { describeMillOn } from './behaviour.ts';

describeMillOn('memory');
