import { describeStepsOn } from './suite.ts';

describeStepsOn('Redis');
