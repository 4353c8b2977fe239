"""The line that saves a LangGraph graph, apart from the readers, which are slow to import."""

SAVE_GRAPH = 'json.dump(graph.get_graph(xray=True).to_json(), open("graph.json", "w"))'
