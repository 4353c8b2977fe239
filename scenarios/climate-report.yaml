# Two equal look-ups: 1.6 s on every scheduler, and 2.4 s with --set workers=1.
name: climate-report
nodes:
  temperature: {time: 800ms}
  rainfall: {time: 800ms}
  merge: {after: [temperature, rainfall]}
  answer: {time: 800ms, after: merge}
