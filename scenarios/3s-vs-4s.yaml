# C needs only A, but under supersteps it also waits for B: 3 s becomes 4 s.
name: 3s-vs-4s
nodes:
  Q: {choose: {detailed: 1, quick: 0}}
  A: {time: 1s, after: Q.detailed}
  B: {time: 3s, after: Q.detailed}
  C: {time: 1s, after: A}
  X: {time: 200ms, after: Q.quick}
  E: {after: [B, C, X]}
