export type { EmitOptions, Emitted, Rule, RuleFailure, RuleName } from '../../shared/rule.js';
export type { RuleSource } from './loaded-rules.js';
export type { Rules } from './part.js';
