# Three branches of 1.2 s each, slow at different points: supersteps pay for every slow node.
name: unbalanced-branches
nodes:
  a1: {time: 1s}
  a2: {time: 100ms, after: a1}
  a3: {time: 100ms, after: a2}
  b1: {time: 100ms}
  b2: {time: 1s, after: b1}
  b3: {time: 100ms, after: b2}
  c1: {time: 100ms}
  c2: {time: 100ms, after: c1}
  c3: {time: 1s, after: c2}
  merge: {time: 100ms, after: [a3, b3, c3]}
