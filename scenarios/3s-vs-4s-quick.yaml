# The other branch of 3s-vs-4s: A, B and C are skipped at no cost, so every engine takes 0.2 s.
name: 3s-vs-4s-quick
nodes:
  Q: {choose: {detailed: 0, quick: 1}}
  A: {time: 1s, after: Q.detailed}
  B: {time: 3s, after: Q.detailed}
  C: {time: 1s, after: A}
  X: {time: 200ms, after: Q.quick}
  E: {after: [B, C, X]}
