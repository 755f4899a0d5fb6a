import { useMemo, useState } from 'preact/hooks';
import type { Json } from '../../main/http/wire.js';
import { clip, count } from '../format.js';

const AT_FIRST = 4000;
const TOKEN = /("(?:[^"\\]|\\.)*"?:?|-?\d[\d.e+-]*|true|false|null)/;

const kindOf = (token: string) => (token.endsWith('":') ? 'key' : token[0] === '"' ? 'string' : 'literal');

/** Splitting puts the tokens at the odd places. */
const coloured = (json: string) =>
  json.split(TOKEN).map((part, index) => (index % 2 ? <span class={kindOf(part)}>{part}</span> : part));

/** Text of any length. The start is shown at once, and the rest on request. */
export function Code({ text, isJson }: { text: string; isJson?: boolean }) {
  const [isWhole, setWhole] = useState(false);
  const content = useMemo(() => {
    if (isWhole) return text;
    return isJson ? coloured(clip(text, AT_FIRST)) : clip(text, AT_FIRST);
  }, [text, isJson, isWhole]);
  return (
    <div class="code">
      <pre class={isJson ? '' : 'trace'}>{content}</pre>
      {!isWhole && text.length > AT_FIRST && (
        <button type="button" onClick={() => setWhole(true)}>
          Show {count(text.length - AT_FIRST)} more characters
        </button>
      )}
    </div>
  );
}

export const JsonCode = ({ value }: { value: Json }) => <Code isJson text={JSON.stringify(value, null, 2)} />;
