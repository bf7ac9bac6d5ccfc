// In a service: telling the listener of each timer after which work goes on, as timers.py does.
'use strict';

const { basename } = require('path');

// The nearest place on the stack that is neither Node's nor ours, and whether it set the timer itself.
function caller() {
  const { prepareStackTrace, stackTraceLimit } = Error;
  Object.assign(Error, { prepareStackTrace: (_, frames) => frames, stackTraceLimit: 20 });
  const frames = new Error().stack.filter((each) => each.getFileName());
  Object.assign(Error, { prepareStackTrace, stackTraceLimit });
  const isTimers = (file) => /^node:(internal\/)?(timers|async_hooks)/.test(file) || file.startsWith(__dirname);
  const frame = frames.find((each) => !isTimers(each.getFileName()));
  if (!frame || frame.getFileName().startsWith('node:')) return null;
  const file = frame.getFileName();
  return { own: !file.includes('node_modules'), place: `${basename(file)}:${frame.getLineNumber()}`.replace(/\s/g, '_') };
}

module.exports = function tellOfTimers(ask) {
  const watched = new Map();
  let count = 0;

  function begin(entry) {
    const { timer, own, place } = entry;
    if (timer._destroyed || !(timer.hasRef() || (own && timer._repeat))) return;
    entry.name = `${process.pid}.${count++}`;
    // One helper often sets all of a program's timers, so the delay tells a poll from a pause.
    ask(`timer ${entry.name} ${timer._idleTimeout / 1000} ${own ? 'True' : 'False'} ${place}#${timer._idleTimeout}`);
  }

  function end(entry) {
    if (entry?.name) ask(`due ${entry.name}`);
    if (entry) entry.name = null;
  }

  function fired(entry) {
    end(entry);
    if (entry?.timer._repeat) begin(entry);
  }

  require('async_hooks')
    .createHook({
      init(id, type, _, timer) {
        const where = type === 'Timeout' && caller();
        if (!where) return;
        const entry = { timer, ...where };
        watched.set(id, entry);
        process.nextTick(begin, entry); // by then it has been unreferenced, if it is to be
      },
      after: (id) => fired(watched.get(id)),
      destroy(id) {
        end(watched.get(id));
        watched.delete(id);
      },
    })
    .enable();
  return (timer) => fired([...watched.values()].find((each) => each.timer === timer));
};
