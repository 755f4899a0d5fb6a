import { Alone } from '../broker/alone.js';
import type { BrokerDriver } from '../driver.js';
import { optionsIn, type SqsOptions, toSettings } from './options.js';
import { SqsBroker } from './sqs-broker.js';

export type { SqsOptions };

/** A driver that carries jobs over Amazon SQS. */
export const sqs = (options: SqsOptions): BrokerDriver => new Alone(new SqsBroker(toSettings(options)));

export const fromUrl = (url: string): BrokerDriver => sqs(optionsIn(url) as SqsOptions);
