# An answer streams 200 chunks to a consumer that is slower than the model. LangGraph's next step
# waits for the consumer; Graphon's does not.
name: streaming
nodes:
  retrieve: {time: 200ms}
  answer: {time: 1s, after: retrieve, stream: {first: 300ms, chunks: 200}, answer: true}
  suggest: {time: 600ms, after: answer}
settings: {delivery: 6ms}
