# A and C in a group (a subgraph) have steps of their own, so LangGraph takes 3 s too.
name: 3s-vs-4s-grouped
nodes:
  Q: {choose: {detailed: 1, quick: 0}}
  AC:
    after: Q.detailed
    nodes:
      A: {time: 1s}
      C: {time: 1s, after: A}
  B: {time: 3s, after: Q.detailed}
  X: {time: 200ms, after: Q.quick}
  E: {after: [B, AC, X]}
