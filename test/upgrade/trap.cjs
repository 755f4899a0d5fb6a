// Preloaded in every thread of a process, which it ends with SIGKILL at the text in UPGRADE_TRAP: just after that has
// been sent to a server, or just before SQLite runs the statement that begins with it.
const { Socket } = require('node:net');
const { isMainThread } = require('node:worker_threads');

const text = process.env.UPGRADE_TRAP;
const die = () => process.kill(process.pid, 'SIGKILL');

if (isMainThread) {
  const { write } = Socket.prototype;
  Socket.prototype.write = function (chunk, ...rest) {
    return Buffer.from(chunk).includes(text)
      ? write.call(this, chunk, die)
      : write.call(this, chunk, ...rest);
  };
} else {
  const { prototype } = require('better-sqlite3');
  const { exec } = prototype;
  prototype.exec = function (sql) {
    if (!sql.includes(text)) return exec.call(this, sql);
    exec.call(this, sql.slice(0, sql.indexOf(text)));
    die();
  };
}
