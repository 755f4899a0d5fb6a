import { describeStepsOn } from './suite.ts';

describeStepsOn('PostgreSQL');
