# A run stops for a person's approval. The pausing node runs twice, and other branches stop too.
name: pause-resume
nodes:
  draft: {time: 300ms}
  approve: {time: 100ms, after: draft, pause: 2s}
  translate: {time: 600ms, after: draft}
  format: {time: 200ms, after: translate}
  send: {time: 100ms, after: [approve, format]}
