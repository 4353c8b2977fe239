# Each write takes 100 ms. Two for each node back up Graphon's dispatcher, while LangGraph writes
# once a step.
#
# Try: stepgap compare slow-writes -e graphon-sim -e langgraph-sim -e langgraph-sim:durability=sync
name: slow-writes
nodes:
  plan: {time: 200ms}
  news: {time: 200ms, after: plan}
  prices: {time: 200ms, after: plan}
  filings: {time: 200ms, after: plan}
  reviews: {time: 200ms, after: plan}
  report: {time: 200ms, after: [news, prices, filings, reviews]}
settings: {persist: 100ms}
