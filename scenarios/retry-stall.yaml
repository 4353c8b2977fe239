# Graphon sleeps a retry's interval on its dispatcher, so one retry stalls an unrelated branch.
#
# Try: stepgap compare retry-stall -e ready -e graphon-sim -e langgraph-sim
name: retry-stall
nodes:
  flaky: {time: 100ms, fail: {first: 1}, retry: {attempts: 2, wait: 1s}}
  pipeline:
    nodes:
      fetch: {time: 200ms}
      parse: {time: 300ms, after: fetch}
      rank: {time: 300ms, after: parse}
      write: {time: 300ms, after: rank}
