import { check } from './checks.js';
import { InvalidDataError } from './errors.js';

interface Issue {
  readonly message: string;
  readonly path?: readonly (PropertyKey | { readonly key: PropertyKey })[] | undefined;
}

type Outcome<Output> =
  { readonly value: Output; readonly issues?: undefined } | { readonly issues: readonly Issue[] };

/** Any Standard Schema, such as one from Zod, Valibot or ArkType. */
export interface Schema<Input = unknown, Output = Input> {
  readonly '~standard': {
    readonly validate: (value: unknown) => Outcome<Output> | Promise<Outcome<Output>>;
    readonly types?: { readonly input: Input; readonly output: Output } | undefined;
  };
}

/** How long other jobs, `idle` and `close` wait for an asynchronous schema. */
export const LONGEST_VALIDATION = 30_000;

export const aSchema = check(
  'a Standard Schema, such as one from Zod',
  (value): value is Schema =>
    typeof (value as Partial<Schema> | null)?.['~standard']?.validate === 'function',
);

/** Returns the schema's output for a job's data, in a promise only if the schema is asynchronous. */
export function validate(schema: Schema, data: unknown, name: string): unknown {
  const result = schema['~standard'].validate(data);
  return 'then' in result ? result.then((late) => outputOf(late, name)) : outputOf(result, name);
}

function outputOf(result: Outcome<unknown>, name: string): unknown {
  if (!result.issues) return result.value;
  const issues = result.issues.slice(0, 10).map(({ message, path = [] }) => {
    const keys = path.map((step) => String(typeof step === 'object' ? step.key : step));
    return { path: ['data', ...keys].join('.'), message };
  });
  const causes = issues.map(({ path, message }) => `${path}: ${message}`).join('; ');
  throw Object.assign(new InvalidDataError(`Job "${name}" got data that its schema refuses. ${causes}`), {
    issues,
  });
}
