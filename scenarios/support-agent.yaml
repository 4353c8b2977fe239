# A support bot with random times and a branch: the barrier's cost differs from run to run.
#
# The times are illustrative, of the size that hosted models and search services take.
name: support-agent
nodes:
  classify:
    time: {p50: 400ms, p95: 900ms}
    choose: {greeting: 0.1, question: 0.9}
  greet: {time: {p50: 500ms, p95: 1s}, after: classify.greeting}
  rewrite: {time: {p50: 500ms, p95: 1.1s}, after: classify.question}
  retrieve: {time: {p50: 300ms, p95: 900ms}, after: rewrite}
  rerank: {time: {uniform: [150ms, 400ms]}, after: retrieve}
  web search: {time: {p50: 1.1s, p95: 2.8s}, after: classify.question}
  account: {time: {exponential: 150ms}, after: classify.question}
  orders: {time: {samples: [80ms, 90ms, 120ms, 140ms, 600ms]}, after: account}
  draft: {time: {p50: 1.5s, p95: 3s}, after: [rerank, web search, orders]}
  reply: {time: 20ms, after: [draft, greet]}
