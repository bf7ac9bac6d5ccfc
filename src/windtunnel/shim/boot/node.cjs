// Preloaded into Node children: sends every TCP connection to the listener. fetch, http, https and tls all
// end in net.Socket.prototype.connect.
'use strict';

const [listenerPortText, loopbackText, guardedText, launcherText] = (process.env.WINDTUNNEL_DOOR || '').split(';');
if (listenerPortText) redirect(Number(listenerPortText), loopbackText.split(',').map(Number), guardedText === '1');

function redirect(listenerPort, loopbackPorts, guarded) {
  const fs = require('fs');
  const net = require('net');
  const MARK = '\0windtunnel ';
  const openPorts = process.env.WINDTUNNEL_OPEN_PORTS;
  if (openPorts) require('./node-own-servers.cjs')(listenerPort, openPorts);
  if (process.env.WINDTUNNEL_READS) require('./node-reads.cjs')(process.env.WINDTUNNEL_READS);
  const realConnect = net.Socket.prototype.connect;
  const firedEarly = process.env.WINDTUNNEL_SERVICE ? require('./node-timers.cjs')(ask) : null;
  // We wait for a service to rest, and V8 would spend 0.1 s optimising fetch's parser after its first use.
  if (firedEarly) require('v8').setFlagsFromString('--liftoff-only');
  const waits = require('./node-waits.cjs')(ask, Number(launcherText), firedEarly);

  function ask(question) {
    return new Promise((resolve) => {
      const link = new net.Socket();
      let answer = '';
      link.on('data', (data) => (answer += data));
      link.on('error', () => {});
      link.on('close', () => resolve(answer.trim()));
      realConnect.call(link, { host: '127.0.0.1', port: listenerPort }, () => link.write(`${MARK}${question}\n`));
    });
  }

  function isThisMachine(host) {
    const name = host.toLowerCase().replace(/^::ffff:|\.$/g, '');
    const local = /^(127(\.\d+){3}|0\.0\.0\.0|::1?|(.*\.)?localhost)$/;
    return local.test(name) || name === require('os').hostname().toLowerCase();
  }

  // Node waits for a lookup before it connects, which leaves room to ask the listener.
  function lookupIfAdmitted(host, port, lookup = require('dns').lookup) {
    return (_name, options, done) =>
      ask(`local ${port}`).then((answer) => {
        if (answer === 'yes') return lookup(host, options, done);
        const refusal = new Error(`connect ECONNREFUSED: windtunnel refused port ${port}: add --local ${port}`);
        return done(Object.assign(refusal, { code: 'ECONNREFUSED', port }));
      });
  }

  net.Socket.prototype.connect = function connect(...args) {
    const given = Array.isArray(args[0]) ? args[0] : args;
    const listener = given.find((each) => typeof each === 'function');
    const options =
      typeof given[0] === 'object' && given[0] !== null
        ? given[0]
        : { port: given[0], host: typeof given[1] === 'string' ? given[1] : undefined };
    const host = String(options.host || 'localhost');
    const port = Number(options.port);
    const connectWith = (changes) => realConnect.call(this, { ...options, ...changes }, listener);

    // In a world that has a database, a PostgreSQL server's Unix socket leads there too.
    const served = /\.s\.PGSQL\.(\d+)$/.exec(options.path || options.port);
    const leftAlone = process.env.WINDTUNNEL_DATABASES?.split(',');
    if (served && leftAlone && !leftAlone.includes(served[1])) {
      return realConnect.call(this, { host: '127.0.0.1', port: listenerPort }, listener);
    }
    if (options.path || !(port > 0 && port < 65536)) return realConnect.apply(this, args);
    if (isThisMachine(host) && !loopbackPorts.includes(port)) {
      if (port === listenerPort) waits.noteCall();
      if (!guarded || port === listenerPort) return realConnect.apply(this, args);
      return connectWith({ host: 'localhost', lookup: lookupIfAdmitted(host, port, options.lookup) });
    }
    waits.noteCall();
    // Straight to the descriptor, so that it goes ahead of queued writes and of the TLS handshake.
    const agent = encodeURIComponent((process.env.WINDTUNNEL_AGENT || '').slice(0, 64));
    const line = `${MARK}to ${host.replace(/\s/g, '_')} ${port} node/${agent}\n`;
    this.prependOnceListener('connect', () => fs.writeSync(this._handle.fd, line));
    return connectWith({ host: '127.0.0.1', port: listenerPort, family: 4, localAddress: undefined, noDelay: true });
  };

  // Children stay redirected even when they are given an environment of their own.
  const kept = /^(WINDTUNNEL_(DOOR|RUN|VIEW|OPEN_PORTS|DATABASES|SERVICE)|.*_proxy|.*_CA_(BUNDLE|CERTS)|SSL_CERT_FILE|GIT_SSL_CAINFO)$/i;
  const ours = Object.fromEntries(Object.entries(process.env).filter(([name]) => kept.test(name)));
  const preload = `--require ${JSON.stringify(__filename)}`;

  function redirected(env) {
    const including = (value, part, separator) =>
      value && value.includes(part) ? value : [part, value].filter(Boolean).join(separator);
    if (env.WINDTUNNEL_DOOR && env.WINDTUNNEL_DOOR !== ours.WINDTUNNEL_DOOR) return env;
    return {
      ...env,
      ...ours,
      PYTHONPATH: including(env.PYTHONPATH, __dirname, ':'),
      NODE_OPTIONS: including(env.NODE_OPTIONS, preload, ' '),
    };
  }

  const childProcess = require('child_process');
  const realSpawn = childProcess.ChildProcess.prototype.spawn;
  childProcess.ChildProcess.prototype.spawn = function spawn(options) {
    const given = (options.envPairs || []).map((pair) => pair.split(/=(.*)/s, 2));
    const envPairs = Object.entries(redirected(Object.fromEntries(given))).map((pair) => pair.join('='));
    return realSpawn.call(this, Object.assign(options, { envPairs }));
  };
  for (const name of ['spawnSync', 'execSync', 'execFileSync']) {
    const real = childProcess[name];
    childProcess[name] = (...args) =>
      real(...args.map((each) => (each && each.env ? { ...each, env: redirected(each.env) } : each)));
  }
}
