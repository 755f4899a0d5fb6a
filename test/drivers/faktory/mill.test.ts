import { describeMillOnBroker } from '../broker/behaviour.ts';
import { freshFaktory } from './server.ts';

describeMillOnBroker(freshFaktory);
