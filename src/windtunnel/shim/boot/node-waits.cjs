// Skipping back-off in Node. No timer is cut short by itself, for it might be a watchdog's. When the process
// waits for nothing but timers, nothing can happen before the first of them, so the clock is moved on to that.
'use strict';

const timers = require('timers');
const { setTimeout: realSetTimeout, setInterval: realSetInterval, clearTimeout: realClearTimeout } = timers;
const realNow = performance.now.bind(performance);

const FIRST_LOOK = 5; // milliseconds
const LAST_LOOK = 250;
const BILLION = 1000000000n;
const IDLE_RESOURCES = new Set(['Timeout', 'PipeWrap', 'TTYWrap']); // the last two are the standard streams
// Programs that start another and wait for it with no timeout of their own, as in parents.py.
const PATIENT = 'sh bash dash zsh ash busybox uv uvx make just env time xargs bwrap npm npx pnpm yarn tsx'.split(' ');
const FILE_TIME = /\b(?:[amc]|birth)time(?:Ms|Ns)?\b/;
const [toldBy, toldDeadline, toldLead] = (process.env.WINDTUNNEL_PARENT || '').split(' ');

function read(file) {
  try {
    return require('fs').readFileSync(file, 'latin1');
  } catch {
    return '';
  }
}

// As a shell has that runs `agent & sleep 5; kill $!`.
function hasWatchdog(shell) {
  const word = read(`/proc/${shell}/cmdline`).split('\0').slice(1).find((each) => !each.startsWith('-')) || '';
  const file = require('path').resolve(`/proc/${shell}/cwd`, word);
  const isFile = require('fs').existsSync(file) && require('fs').statSync(file).isFile();
  const script = isFile ? read(file) : word;
  return /(?<![&>])&(?![&>])/.test(script) && /\bp?kill\b/.test(script);
}

// When a process above this one will end it, in seconds on the real clock; 0 if that cannot be told.
function parentsDeadline(launcher) {
  const { basename } = require('path');
  for (let parent = process.ppid; ![launcher, 0, 1].includes(parent); ) {
    if (String(parent) === toldBy) return toldDeadline === 'inf' ? Infinity : Number(toldDeadline);
    const [, title = '', next] = /\((.*)\) \S+ (\d+)/s.exec(read(`/proc/${parent}/stat`)) || [];
    const [first, second = ''] = read(`/proc/${parent}/cmdline`).split('\0').map((each) => basename(each));
    const program = first === 'node' ? second.split('.')[0] : first;
    if (!PATIENT.includes(title.split(' ')[0]) && !PATIENT.includes(program)) return 0;
    if (program.endsWith('sh') && hasWatchdog(parent)) return 0;
    parent = Number(next);
  }
  return Infinity;
}

// Files' times do not move with a skip, and may first be read after it, so it is the source that has to tell.
function readsFileTimes() {
  const path = require('path');
  const isOwn = (file) => file && !file.includes('node_modules') && path.dirname(file) !== __dirname;
  const files = new Set([process.argv[1], ...Object.keys(require.cache)].filter(isOwn));
  for (const file of files) {
    const source = [file, `${file}.ts`, file.replace(/js$/, 'ts')].reduce((found, each) => found || read(each), '');
    if (FILE_TIME.test(source)) return true;
    for (const [, name] of source.matchAll(/(?:from|import)[\s(]*['"](\.[^'"]+)/g)) files.add(path.resolve(file, '..', name));
  }
  return process.execArgv.some((each) => FILE_TIME.test(each));
}

// Node does not list what its pool of threads is working on, such as a key that it derives.
function isComputing() {
  if (!read('/proc/self/stat')) return false;
  const others = require('fs').readdirSync('/proc/self/task').filter((each) => each !== String(process.pid));
  return others.some((each) => /\) [RD] /.test(read(`/proc/self/task/${each}/stat`)));
}

// A loader's thread, or a logger's, is unreferenced and lives for good.
function isWaitedFor(worker) {
  const handle = Object.getOwnPropertySymbols(worker).find((each) => each.description === 'kHandle');
  return worker[handle]?.hasRef?.() ?? true;
}

// A service listens for good, and holds the connection of each request that it has yet to answer.
function idleness(isService) {
  const callers = new Set();
  if (isService) {
    require('diagnostics_channel').subscribe?.('net.server.socket', ({ socket }) => {
      callers.add(socket.once('close', () => callers.delete(socket)));
    });
  }
  return function isIdle() {
    const active = process.getActiveResourcesInfo().filter((each) => !IDLE_RESOURCES.has(each));
    const held = [...callers].filter((each) => each._handle?.hasRef?.()).length;
    const others = active.filter((each) => !(isService && each === 'TCPServerWrap'));
    return others.length <= held && others.every((each) => each === 'TCPSocketWrap');
  };
}

// In a service, `firedEarly` is told of each timer that a skip has made due.
module.exports = function skipWaits(ask, launcher, firedEarly) {
  const isIdle = idleness(Boolean(firedEarly));
  const workers = new Set(); // threads, whose clocks do not move with ours
  let deadline = null;
  const pending = new Map(); // by Timeout: when it is due on the agent's clock, and how to fire it early
  const inherited = 1000 * Number(toldLead) || 0;
  let lead = inherited; // how far the agent's clock is ahead of the real one
  let used = false;
  let lookout = null;

  const now = () => realNow() + lead;

  function track(start, repeats) {
    return function startTimer(callback, delay, ...args) {
      if (typeof callback !== 'function') return start(callback, delay, ...args);
      const entry = { delay: Math.max(1, Number(delay) || 1), early: null, credited: used ? 0 : Infinity, recurs: repeats, repeats };
      let restore = null; // set while the real timer, which has been fired early, runs on to no effect
      const fire = () => {
        realClearTimeout(entry.early);
        if (repeats) Object.assign(entry, { due: now() + entry.delay, credited: 0 });
        else pending.delete(timer);
        callback.apply(timer, args);
      };
      const timer = start(() => restore || fire(), delay);
      entry.due = now() + entry.delay;
      entry.fireEarly = () => {
        if (timer._destroyed) return;
        if (repeats) {
          realRefresh.call(timer);
        } else {
          restore = timer.hasRef() ? timer.ref : timer.unref;
          timer.unref(); // once cleared, it could not be refreshed
        }
        fire();
        firedEarly?.(timer);
      };
      const realRefresh = timer.refresh;
      timer.refresh = () => {
        realClearTimeout(entry.early);
        if (restore) restore.call(timer);
        restore = null;
        Object.assign(entry, { due: now() + entry.delay, recurs: true, credited: used ? 0 : Infinity });
        pending.set(timer, entry);
        if (used && timer.hasRef() && entry.delay > 2 * FIRST_LOOK) lookIn(FIRST_LOOK);
        return realRefresh.call(timer);
      };
      pending.set(timer, entry);
      if (pending.size % 1024 === 0) live();
      if (used && entry.delay > 2 * FIRST_LOOK) lookIn(FIRST_LOOK);
      return timer;
    };
  }

  // The timers that keep the process alive, and beside them intervals, which may be heartbeats. Of the others,
  // one that fires once may be a deadline; one that is refreshed is a library's housekeeping, and keeps real time.
  function live({ andDeadlines = false } = {}) {
    for (const timer of pending.keys()) if (timer._destroyed) pending.delete(timer);
    const isAlive = [...pending.keys()].some((timer) => timer.hasRef());
    const counts = ([timer, entry]) => timer.hasRef() || (entry.repeats ? isAlive : andDeadlines && !entry.recurs);
    return [...pending].filter(counts).map(([, entry]) => entry);
  }

  function lookIn(pause) {
    if (lookout === 'asking') return;
    realClearTimeout(lookout);
    lookout = realSetTimeout(look, pause, pause).unref();
  }

  async function look(pause) {
    const entries = live();
    const first = entries.reduce((due, entry) => Math.min(due, entry.due), Infinity);
    const wait = first - now();
    const idle = isIdle();
    let answer = entries.length ? 'busy' : 'no';
    // A worker cannot see what the other threads wait for.
    deadline ??= require('worker_threads').isMainThread && !readsFileTimes() ? parentsDeadline(launcher) : 0;
    const allowed = 1000 * deadline - Number(realHrtime()) / 1e6;
    if (allowed <= 0) {
      answer = 'no';
    } else if (entries.length && wait > FIRST_LOOK && idle && ![...workers].some(isWaitedFor) && !isComputing()) {
      // What has really passed of a sleep counts too: a moment short of Retry-After would be too soon.
      const owed = entries.reduce((most, each) => Math.max(most, each.delay - (each.due - first) - each.credited), wait);
      lookout = 'asking';
      answer = await ask(`idle ${owed / 1000}`);
      for (const entry of entries) entry.credited += { skip: owed, busy: 0 }[answer] ?? Infinity;
    }
    lookout = null;
    if (answer === 'skip') {
      // The parent would have ended us in this wait.
      if (lead - inherited + wait >= allowed) Atomics.wait(new Int32Array(new SharedArrayBuffer(4)), 0, 0, allowed + LAST_LOOK);
      moveOn(first - now());
      lookIn(FIRST_LOOK);
    } else if (answer === 'busy') {
      lookIn(Math.min(2 * pause, LAST_LOOK));
    }
  }

  function moveOn(milliseconds) {
    if (milliseconds <= 0) return;
    if (lead === 0) moveDates();
    lead += milliseconds;
    for (const entry of live({ andDeadlines: true }).sort((one, other) => one.due - other.due)) {
      realClearTimeout(entry.early);
      entry.early = realSetTimeout(entry.fireEarly, Math.max(1, Math.ceil(entry.due - now()))).unref();
    }
  }

  function moveDates() {
    globalThis.Date = new Proxy(Date, {
      construct: (real, args, as) => Reflect.construct(real, args.length ? args : [real.now()], as),
    });
    Date.prototype.constructor = Date;
  }

  function sleep(delay, value, { signal, ref = true } = {}) {
    if (signal && signal.aborted) return realSleep(delay, value, { signal });
    return new Promise((resolve) => {
      // The real function makes the error that its callers expect.
      const abort = () => (realClearTimeout(timer), resolve(realSleep(delay, value, { signal })));
      const timer = timers.setTimeout(() => (signal && signal.removeEventListener('abort', abort), resolve(value)), delay);
      if (!ref) timer.unref();
      if (signal) signal.addEventListener('abort', abort, { once: true });
    });
  }

  function timeoutSignal(delay) {
    if (!(Number.isInteger(delay) && delay >= 0 && delay < 2 ** 31)) return realTimeoutSignal(delay);
    const controller = new AbortController();
    const reason = () => new DOMException('The operation was aborted due to timeout', 'TimeoutError');
    timers.setTimeout(() => controller.abort(reason()), delay).unref();
    return controller.signal;
  }

  if (!process.getActiveResourcesInfo) return { noteCall() {} };
  const promises = require('timers/promises');
  const realSleep = promises.setTimeout;
  const realDateNow = Date.now;
  const realUptime = process.uptime;
  const realHrtime = process.hrtime.bigint;
  const realTimeoutSignal = AbortSignal.timeout;
  AbortSignal.timeout = timeoutSignal;
  promises.setTimeout = sleep;
  promises.scheduler.wait = (delay, options) => sleep(delay, undefined, options);
  globalThis.setTimeout = timers.setTimeout = track(realSetTimeout, false);
  globalThis.setInterval = timers.setInterval = track(realSetInterval, true);
  timers.setTimeout[Symbol.for('nodejs.util.promisify.custom')] = sleep;
  Date.now = () => realDateNow() + Math.ceil(lead);
  // Node 18 does not let it be assigned.
  Object.defineProperty(performance, 'now', { value: now, writable: true, configurable: true });
  const bigint = () => realHrtime() + BigInt(Math.ceil(lead * 1e6));
  process.hrtime = ([seconds, nanoseconds] = [0, 0]) => {
    const since = bigint() - BigInt(seconds) * BILLION - BigInt(nanoseconds);
    return [Number(since / BILLION), Number(since % BILLION)];
  };
  process.hrtime.bigint = bigint;
  process.uptime = () => realUptime() + lead / 1000;
  if (lead) moveDates();
  process.on('worker', (worker) => {
    workers.add(worker);
    worker.once('exit', () => workers.delete(worker));
  });
  return { noteCall: () => (used = true) };
};
