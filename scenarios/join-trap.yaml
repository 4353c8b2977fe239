# On LangGraph, a join with separate edges runs twice, and one with a list edge never runs if an
# input is skipped.
#
# Try: stepgap compare join-trap -e pregel -e langgraph -e langgraph:join=list
name: join-trap
nodes:
  route: {time: 100ms, choose: {web: 1, files: 0}}
  search: {time: 300ms, after: route.web}
  read: {time: 300ms, after: search}
  files: {time: 300ms, after: route.files}
  profile: {time: 200ms, after: route}
  send email: {time: 200ms, after: [read, files, profile]}
settings: {join: edges}
