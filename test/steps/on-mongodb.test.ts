import { describeStepsOn } from './suite.ts';

describeStepsOn('MongoDB');
