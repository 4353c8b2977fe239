# A flaky search is retried, and falls back to a cache if it keeps failing. A few runs fail outright.
name: failure-retry
nodes:
  search:
    time: {p50: 300ms, p95: 700ms}
    timeout: 800ms
    fail: 30%
    retry: {attempts: 3, wait: 250ms}
    on_error: branch
  cache: {time: 100ms, after: search.failed}
  profile: {time: 200ms}
  history: {time: 300ms, after: profile}
  answer: {time: 500ms, after: [search, cache, history], fail: 10%, retry: {attempts: 2, wait: 250ms}}
