import { createRequire } from 'node:module';

/** Importing commander would have Node scan its CommonJS for exports, a cost that every command would pay. */
export const { Command, CommanderError, InvalidArgumentError, Option }: typeof import('commander') =
  createRequire(import.meta.url)('commander');

export type Command = import('commander').Command;
