import * as bullmq from 'bullmq';
import { openBullmq } from '../postgres/bullmq.mjs';

export const open = (url, contender) => openBullmq(bullmq, { url }, contender);
