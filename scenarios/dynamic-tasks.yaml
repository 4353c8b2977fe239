# A map over 40 to 80 documents, ten at a time: the wait is for a slot, on every engine.
name: dynamic-tasks
nodes:
  split: {time: 100ms}
  documents:
    after: split
    map: {items: {uniform: [40, 80]}, parallel: 10}
    nodes:
      summarise: {time: {p50: 150ms, p95: 300ms}}
  combine: {time: 200ms, after: documents}
