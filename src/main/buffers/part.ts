import type { Core, Part } from '../mill/core.js';

export type BuffersApi = object;

export const buffersPart = (_core: Core): Part<BuffersApi> => ({ api: {} });
