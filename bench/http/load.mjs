// Posts one job again and again over connections that are kept alive, and prints the requests a second. It
// writes to bare sockets, because an HTTP client would be slower than the servers that it measures.
import assert from 'node:assert/strict';
import { connect } from 'node:net';

const CONNECTIONS = 64;
const [port, warmUp, count] = process.argv.slice(2).map(Number);

const body = JSON.stringify({ name: 'main', data: { to: 'ada@example.com' } });
const head = ['POST /api/jobs HTTP/1.1', `Host: 127.0.0.1:${port}`, 'Content-Type: application/json'];
const request = Buffer.from([...head, `Content-Length: ${body.length}`, '', body].join('\r\n'));

function send(total) {
  let sent = 0;
  const lane = (resolve, reject) => {
    const socket = connect({ port, host: '127.0.0.1', noDelay: true }).on('error', reject);
    const next = () => (sent++ < total ? socket.write(request) : socket.end(resolve));
    // Each answer is small, and written at once.
    socket.on('connect', next).on('data', (answer) => {
      assert.equal(answer.toString('latin1', 9, 12), '201');
      next();
    });
  };
  return Promise.all(Array.from({ length: CONNECTIONS }, () => new Promise(lane)));
}

await send(warmUp);
const start = performance.now();
await send(count);
console.log(count / ((performance.now() - start) / 1000));
