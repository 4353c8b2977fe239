# Four workloads on both schedulers and both models, with real LangGraph on one: under a minute.
scenarios:
  - {scenario: 3s-vs-4s, engines: [ready, pregel, langgraph], settings: {scale: 0.1, workers: 10}}
  - support-agent
  - dynamic-tasks
  - retry-stall
engines: [ready, pregel, graphon-sim, langgraph-sim]
vary: {workers: [2, 10]}
grouped: auto
real_runs: 8
seed: 1
