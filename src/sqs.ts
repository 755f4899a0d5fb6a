export { type SqsOptions, sqs } from './main/drivers/sqs/index.js';
