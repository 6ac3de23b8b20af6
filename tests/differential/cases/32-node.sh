# shellcheck shell=bash
# Node.js with workers, children, and a WebAssembly trap, which is a SIGSEGV that V8 handles.

prepare() {
  cat >main.js <<'TEXT'
const { Worker, isMainThread, parentPort } = require('worker_threads');
const { execFileSync, spawnSync } = require('child_process');
const { once } = require('events');
const burn = () => { let sum = 0; for (let i = 0; i < 2e7; i++) sum = (sum + i) % 1000003; return sum; };
// A module whose only function loads from beyond the end of its memory.
const wasm = Buffer.from('0061736d010000000105016000017f030201000503010001070501016600000a0b010900418080082802000b', 'hex');
async function main() {
  require('fs').readFileSync('gate');
  console.log(burn(), await Promise.all([1, 2].map(() => once(new Worker(__filename), 'message'))));
  console.log(execFileSync('echo', ['child']).toString(), spawnSync('sh', ['-c', 'kill $$']).signal);
  try { new WebAssembly.Instance(new WebAssembly.Module(wasm)).exports.f(); } catch (error) { console.log(error.message); }
  const keepAlive = setInterval(() => {}, 1000);
  process.on('SIGUSR2', (name) => { console.log(name); clearInterval(keepAlive); });
  process.kill(process.pid, 'SIGUSR2');
}
if (isMainThread) main(); else parentPort.postMessage(burn());
TEXT
}

main() {
  busy node 'v8::*'
  busy node 'node::worker::*'
  record node main.js
  prints 'out of bounds'
}
