import { useLayoutEffect, useRef } from 'preact/hooks';
import { reconnect } from '../api/live.js';
import { token } from '../api/request.js';
import { Field } from '../parts/field.js';
import { Icon } from '../parts/icon.js';

export function SignIn() {
  const input = useRef<HTMLInputElement>(null);
  useLayoutEffect(() => input.current?.focus(), []);

  function submit(event: Event) {
    event.preventDefault();
    const given = input.current?.value.trim() ?? '';
    if (given === token.value) reconnect();
    else token.value = given;
  }

  return (
    <main class="sign-in">
      <form class="card form" onSubmit={submit}>
        <h1 class="brand">
          <Icon name="logo" />
          threadmill
        </h1>
        <Field
          name="token"
          label="Token"
          hint="The one that the server was started with. It is kept until you close this tab."
          problem={token.value && 'The server did not accept that token.'}
        >
          {(field) => (
            <input
              {...field}
              ref={input}
              type="password"
              required
              pattern="[ -~]+"
              title="A token is made of ASCII characters."
              autocomplete="current-password"
            />
          )}
        </Field>
        <button type="submit" class="primary">
          Sign in
        </button>
      </form>
    </main>
  );
}
