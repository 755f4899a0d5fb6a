import { describeStepsOn } from './suite.ts';

describeStepsOn('SQLite');
