import type { Core, Part } from '../mill/core.js';

export type RuleOptions = object;
export const ruleOptions = {};
export type RulesApi = object;

export const rulesPart = (_core: Core): Part<RulesApi> => ({ api: {} });
