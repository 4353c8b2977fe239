# An export whose two searches run in a row, though neither uses the other's result.
app: {mode: advanced-chat}
kind: app
workflow:
  graph:
    nodes:
    - {id: start, data: {type: start, title: Start}}
    - id: manuals
      data: {type: knowledge-retrieval, title: Manuals, query_variable_selector: [sys, query]}
    - id: tickets
      data: {type: knowledge-retrieval, title: Tickets, query_variable_selector: [sys, query]}
    - id: llm
      data:
        type: llm
        title: LLM
        prompt_template:
        - {role: user, text: '{{#manuals.result#}} {{#tickets.result#}} {{#sys.query#}}'}
    - {id: answer, data: {type: answer, title: Answer, answer: '{{#llm.text#}}'}}
    edges:
    - {source: start, target: manuals}
    - {source: manuals, target: tickets}
    - {source: tickets, target: llm}
    - {source: llm, target: answer}
