export type { BufferOptions, ItemBuffer } from '../../shared/item-buffer.js';
