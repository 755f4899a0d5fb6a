import { describeStepsOn } from './suite.ts';

describeStepsOn('memory');
